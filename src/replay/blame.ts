import { isNonRetryable, retryAfterOf } from "../errors.js";
import type { Entry, Write } from "./entry.js";

const FOLLOWERS_NAMED = 5;

interface SeenFailure {
  entry: Entry;
  /** What the handler got for it: one error, or several from a settled map. */
  errors: unknown[];
  /** It has had all its tries. */
  final: boolean;
}

interface Seen extends SeenFailure {
  nextCalls: string[];
  namesakes: string[];
}

/** What the failures that a handler has seen mean for its task, once it has thrown. */
export interface Verdict {
  /** Another attempt could only end the same way. */
  final: boolean;
  /** For the task's message: why a step that had tries left is not tried again. */
  reason?: string;
}

/** The failures that a handler has seen, and the calls that followed each. */
export class Failures {
  readonly #seen: Seen[] = [];
  #lacksFollowers: Seen[] = [];
  readonly #unsaved = new Set<Seen>();

  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0;
  }

  saw(failure: SeenFailure): void {
    const { nextCalls, namesakes } = failure.entry;
    const seen = {
      ...failure,
      nextCalls: [...(nextCalls ?? [])],
      namesakes: [...(namesakes ?? [])],
    };
    this.#seen.push(seen);
    this.#lacksFollowers.push(seen);
  }

  called(name: string): void {
    if (this.#lacksFollowers.length === 0) return;
    for (const seen of this.#lacksFollowers) {
      // Stored before the call begins, since it may take effect and leave no entry of its own.
      if (seen.nextCalls.length === 0) this.#unsaved.add(seen);
      if (!seen.nextCalls.includes(name)) seen.nextCalls.push(name);
    }
    this.#lacksFollowers = this.#lacksFollowers.filter(
      ({ nextCalls }) => nextCalls.length < FOLLOWERS_NAMED,
    );
  }

  /** Forgets these calls, if they are all that followed a failure, and that is not yet stored. */
  takeBack(names: string[]): boolean {
    const spared = [...this.#unsaved].filter(
      ({ entry, nextCalls }) =>
        !entry.nextCalls && nextCalls.length > 0 && nextCalls.every((name) => names.includes(name)),
    );
    for (const seen of spared) seen.nextCalls = [];
    return spared.length > 0;
  }

  /** The handler has tested this failure against another class of the same name. */
  metNamesake(entry: Entry, namesake: string): void {
    const seen = this.#seen.findLast((each) => each.entry === entry);
    seen?.namesakes.push(namesake);
    if (seen) this.#unsaved.add(seen);
  }

  takeUnsaved(): Write[] {
    if (!this.hasUnsaved) return [];
    const writes = [...this.#unsaved].map((seen) => markOf(seen, "done"));
    this.#unsaved.clear();
    return writes;
  }

  /** Whether the handler may have thrown this because of a failure. */
  explain(thrown: unknown): boolean {
    const causes = causesOf(thrown);
    return this.#seen.some(
      ({ errors, nextCalls }) =>
        nextCalls.length === 0 || errors.some((error) => causes.has(error)),
    );
  }

  /**
   * A failure that a call has followed is kept for good. One that nothing followed runs again: in
   * the next attempt, or after a resume if it has had all its tries.
   */
  judge(thrown: unknown): Verdict & { writes: Write[] } {
    const causes = causesOf(thrown);
    const open = this.#seen.filter(({ nextCalls }) => nextCalls.length === 0);
    // The handler asks to be run again later. A kept failure would make it ask until its deadline.
    const retries = retryAfterOf(thrown) !== undefined;
    const isThrown = ({ errors }: Seen): boolean => errors.includes(thrown);
    const isCause = ({ errors }: Seen): boolean => errors.some((error) => causes.has(error));
    const writes = open.map((seen) => {
      const again = !seen.final || (retries && seen.entry.kind === "failure");
      return markOf(seen, again ? "again" : "blamed", isCause(seen));
    });
    const kept = this.#seen.findLast(
      (seen) =>
        seen.nextCalls.length > 0 && (isThrown(seen) || (open.length === 0 && isCause(seen))),
    );
    if (!kept) return { writes, final: open.some((seen) => seen.final && isThrown(seen)) };

    const { entry, errors, final, nextCalls } = kept;
    const reason = `The step "${entry.name}" is not tried again, because "${nextCalls[0]}" followed its failure. A step's own retry option gives it more tries first.`;
    return {
      writes: [...writes, markOf(kept, "blamed", true)],
      final: true,
      reason: final || errors.some(isNonRetryable) ? undefined : reason,
    };
  }
}

function markOf(
  { entry, nextCalls, namesakes }: Seen,
  as: "done" | "again" | "blamed",
  thrown = false,
): Write {
  const { kind, name, seq } = entry;
  return {
    kind,
    name,
    seq,
    value: null,
    state: as === "again" ? "again" : "done",
    nextCalls: nextCalls.length > 0 ? nextCalls : undefined,
    namesakes: namesakes.length > 0 ? namesakes : undefined,
    failure: { blamed: as === "blamed" || undefined, thrown: thrown || undefined },
  };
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
