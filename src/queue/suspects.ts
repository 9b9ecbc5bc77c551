import type { Attempt } from "./attempt.js";

const MAX_LEASES = 64;

/**
 * A task that may be killing its workers is tried alone, so that a lapse can be laid on it. For
 * one lease the worker starts nothing else. Each further lapse doubles that time, and the suspect
 * first waits nearly as long for the worker's other attempts to end.
 */
export class Trial {
  readonly #lengthMs: number;
  readonly #waitsUntil: number;
  #endsAt: number | undefined;

  constructor(
    private readonly attempt: Attempt,
    leaseMs: number,
    private readonly begin: () => void,
  ) {
    const failedTrials = attempt.task.extra?.failedTrials ?? 0;
    this.#lengthMs = leaseMs * Math.min(2 ** failedTrials, MAX_LEASES);
    this.#waitsUntil = performance.now() + this.#lengthMs - leaseMs;
  }

  /** Starts the suspect when its time has come. Returns whether the worker must hold back. */
  goesOn(running: number): boolean {
    const now = performance.now();
    if (this.attempt.over) return false;
    if (this.#endsAt === undefined && (running <= 1 || now >= this.#waitsUntil)) {
      this.#endsAt = now + this.#lengthMs;
      this.begin();
    }
    return now < (this.#endsAt ?? Infinity);
  }
}
