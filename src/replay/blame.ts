import { retryAfterOf } from "../errors.js";
import type { Entry, Write } from "./store.js";

interface Seen {
  entry: Entry;
  error: unknown;
  final: boolean;
  /** How many calls the handler had made when it got this. */
  calls: number;
}

/** Tells which of the failures that a handler has seen are behind what it finally throws. */
export class Blame {
  readonly #seen: Seen[] = [];

  saw(seen: Seen): void {
    this.#seen.push(seen);
  }

  /** The failure that `thrown` is, if it is one. */
  find(thrown: unknown): Seen | undefined {
    return this.#seen.findLast(({ error }) => error === thrown);
  }

  /**
   * A step runs again in the next attempt if its failure is what was thrown, or if nothing
   * followed it, in this run or in one that got further, up to the place `lastUnasked`. A failure
   * that is final, or only a cause, is kept, and runs again after a resume.
   */
  writes(thrown: unknown, calls: number, lastUnasked: number): Write[] {
    const causes = causesOf(thrown);
    // The handler asks for another try. With the failure kept, it would ask until its deadline.
    const retries = retryAfterOf(thrown) !== undefined;
    return this.#seen.flatMap(({ entry, error, final, calls: before }): Write[] => {
      const { kind, name, seq } = entry;
      const open = error === thrown || (before === calls && (seq as number) > lastUnasked);
      if (!open && !causes.has(error)) return [];
      return open && (!final || (retries && kind === "failure"))
        ? [{ kind, name, seq, value: null, state: "again", failure: {} }]
        : [{ kind, name, seq, value: null, state: "done", failure: { blamed: true } }];
    });
  }
}

function causesOf(thrown: unknown): Set<unknown> {
  const causes = new Set([thrown]);
  for (const each of causes) {
    if (each instanceof Error && each.cause !== undefined && causes.size < 100)
      causes.add(each.cause);
    if (each instanceof AggregateError) for (const error of each.errors ?? []) causes.add(error);
  }
  return causes;
}
