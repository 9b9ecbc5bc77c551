// Nothing new runs in a task's past. This decides what becomes of a replay that has not made the
// call that its journal expects next.

import type { Ending } from "./divergence.js";
import { decode, type Entry, type EntryKey } from "./entry.js";
import { isPlaced, type Past } from "./past.js";
import type { Slot, Slots } from "./slots.js";

// A handler that awaits something outside a step may make its next call late. One whose code has
// changed never makes it, and pays this once in each run.
const PATIENCE_MS = 1000;
const LONGEST_PATIENCE_MS = 45_000;

/**
 * Which entries a replay may pass over: none, those on the way to a later one, or any, for a
 * handler that is written to find its place in its journal by itself.
 */
export type Leeway = "none" | "on the way" | "any";

export interface Divergence {
  expected: Entry;
  instead: EntryKey | Ending | undefined;
}

type Move =
  | { do: "pass over" }
  | { do: "rest"; ms?: number }
  | { do: "deliver"; entry: Entry }
  | ({ do: "diverge" } & Divergence);

/** A call that came late before gets twice as long, and some seconds more. */
function patienceFor(entry: Entry): number {
  if (entry.kind !== "late") return PATIENCE_MS;
  return Math.min(2 * (decode(entry) as number) + 5 * PATIENCE_MS, LONGEST_PATIENCE_MS);
}

export class Course {
  #stuck: { at: Entry; since: number } | undefined;
  #hasPassed = false;
  /** For a new call, the entry that was skipped while it was pending, which it may be replacing. */
  readonly #beside = new WeakMap<Slot, Entry[]>();

  constructor(
    private readonly past: Past,
    private readonly slots: Slots,
    private readonly leeway: Leeway,
  ) {}

  /** The calls that no earlier run has made, and that have not begun. */
  get newCalls(): Slot[] {
    return [...this.slots.in.called].filter(
      ({ call, same }) => same === false || !this.past.knows(call),
    );
  }

  whenStuck(expected: Entry, ending: Ending | undefined, now: number): Move {
    // The handler awaits something of its own, which may take as long as it likes.
    if (!ending && !this.slots.isAnyHeeded()) return { do: "rest" };
    if (this.leeway === "any" || expected.optional) return this.#passOver(true);

    const { newCalls } = this;
    const mayPass = this.#mayPass(expected, newCalls);
    if (!ending && !(mayPass && this.#hasPassed)) {
      if (this.#stuck?.at !== expected) this.#stuck = { at: expected, since: now };
      const ms = this.#stuck.since + patienceFor(expected) - now;
      if (ms > 0) return { do: "rest", ms };
    }
    for (const { call } of this.slots.in.called) {
      const entry = this.#followedFailure(call);
      if (entry) return { do: "deliver", entry };
    }
    if (mayPass) {
      this.#hasPassed = true;
      for (const slot of newCalls)
        this.#beside.set(slot, [...(this.#beside.get(slot) ?? []), expected]);
      return this.#passOver(false);
    }
    const changed = newCalls.find(({ call }) => call.name === expected.name);
    const instead = (changed ?? newCalls[0])?.call ?? ending;
    return { do: "diverge", expected: this.#uncalled(this.past.skipped) ?? expected, instead };
  }

  /** After the last entry, whether the run has skipped entries and reached no later one. */
  atEnd(ending: Ending | undefined): Divergence | undefined {
    if (!this.#hasPassed) return undefined;
    const skipped = this.#uncalled(this.past.skipped);
    for (const slot of this.newCalls) {
      const expected = skipped ?? this.#uncalled(this.#beside.get(slot) ?? []);
      if (expected) return { expected, instead: slot.call };
    }
    return skipped && ending && { expected: skipped, instead: ending };
  }

  #mayPass(expected: Entry, newCalls: Slot[]): boolean {
    // Passing over a late call would give its race with a timer another winner.
    if (this.leeway === "none" || expected.kind === "late") return false;
    if (this.past.required.has(expected.name)) return false;
    // This code has neither the `ctx.patched` nor the call that it guards, so it is the older code.
    const patches = this.past.skipped.filter(({ kind }) => kind === "patch");
    if (expected.kind !== "patch" && this.#uncalled(patches)) return false;
    // A new call may only be the loser of a race whose winner is still to come.
    return (
      newCalls.length === 0 || [...this.slots.in.called].some(({ call }) => this.#hasOutcome(call))
    );
  }

  #hasOutcome({ kind, name }: EntryKey): boolean {
    const entries = [
      this.past.earlier({ kind, name }),
      this.past.earlier({ kind: "failure", name }),
    ];
    return entries.some((entry) => entry && isPlaced(entry));
  }

  #uncalled(entries: Entry[]): Entry | undefined {
    return entries.find((entry) => this.slots.standing(entry) === "uncalled");
  }

  #passOver(excused: boolean): Move {
    this.past.passOver(excused);
    return { do: "pass over" };
  }

  /** Release 0.2.0 stored a failure as one to try again, also when other calls had followed it. */
  #followedFailure({ name }: EntryKey): Entry | undefined {
    const entry = this.past.find({ kind: "failure", name });
    return entry?.optional && entry.seq !== null ? { ...entry, state: "done" } : undefined;
  }
}
