import type { Attempt } from "../queue/attempt.js";
import type { Outcome } from "../queue/outcome.js";
import type { Entry } from "../replay/store.js";

/** Compares each run of a handler with the one before it. */
export class ReplayCheck {
  /** Set once a replay has diverged from the run before it. */
  divergence: Error | undefined;
  /** By task id, the steps and waits that its last run called, if that run ended at a wait. */
  readonly #before = new Map<string, Set<string>>();
  readonly #called = new WeakMap<Attempt, Set<string>>();

  called(attempt: Attempt, name: string): void {
    this.#called.set(attempt, (this.#called.get(attempt) ?? new Set<string>()).add(name));
  }

  /** Whether a wait began and ended within this run, so that no replay has covered it yet. */
  isUnreplayed(attempt: Attempt, settled: Entry[]): boolean {
    return settled.some(({ name }) => !this.#before.get(attempt.id)?.has(name));
  }

  ended(attempt: Attempt, outcome: Outcome): void {
    const called = this.#called.get(attempt) ?? new Set();
    const before = this.#before.get(attempt.id) ?? new Set();
    const waits = outcome.kind === "parked" || (outcome.kind === "handed back" && !outcome.until);
    if (waits) this.#before.set(attempt.id, called);
    else this.#before.delete(attempt.id);

    const missed = [...before].find((name) => !called.has(name));
    if (missed === undefined || !(waits || outcome.kind === "completed")) return;
    const other = [...called].find((name) => !before.has(name));
    this.divergence ??= new Error(
      `${attempt.task.tool} is not safe to replay: it called "${missed}" before a wait, and its replay ${other === undefined ? "did not" : `called "${other}" instead`}. Put whatever can differ between runs, such as the time, a random value or a request, in a ctx.step.`,
    );
  }
}
