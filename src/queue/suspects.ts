import type { Attempt } from "./attempt.js";

const MAX_LEASES = 64;

/**
 * A task that may be crashing its workers runs alone, so that the next crash can be blamed on it.
 * The worker starts nothing else for one lease, and each further crash doubles that time. The
 * suspect first waits nearly as long for the worker's other attempts to end.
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

  /** Starts the suspect when it is due. Returns whether the worker must still claim nothing. */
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
