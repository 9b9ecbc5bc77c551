import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Attempt } from "./attempt.js";
import { lostLeases, renewLeases } from "./store.js";

// Twice a second, so that a cancel arrives within a second even when its hint is lost.
const CHECK_MS = 500;

/** Renews a worker's leases, and aborts the attempts whose leases are lost or have run out. */
export class LeaseKeeper {
  readonly held = new Set<Attempt>();
  readonly #renewer: Periodic;
  readonly #expirer: Periodic;
  readonly #unlisten: () => void;
  #suspicious = false;
  /** When the first statement was sent of those that have failed, or have no answer yet. */
  #unansweredSince = Infinity;

  constructor(
    private readonly db: Database,
    private readonly leaseMs: number,
    log: Log,
  ) {
    const everyMs = Math.min(CHECK_MS, leaseMs / 6);
    this.#renewer = new Periodic(everyMs, log, async () => {
      const sentAt = performance.now();
      this.#unansweredSince = Math.min(this.#unansweredSince, sentAt);
      await this.#renew(everyMs);
      // A lease that ran out before this answer came is still the outage's doing.
      this.#expire();
      // A late answer may leave leases overdue, so the outage lasts until one comes in time.
      if (performance.now() - sentAt > leaseMs / 3) return 0;
      this.#unansweredSince = Infinity;
      return everyMs;
    });
    // A separate job, because the renewer hangs while the database does not answer.
    this.#expirer = new Periodic(everyMs / 2, log, async () => this.#expire());
    this.#unlisten = db.hints.on("ended", () => {
      this.#suspicious = true;
      this.#renewer.runSoon();
    });
  }

  get cannotRenew(): boolean {
    return performance.now() - this.#unansweredSince > this.leaseMs / 3;
  }

  async stop(): Promise<void> {
    this.#unlisten();
    await Promise.all([this.#renewer.stop(), this.#expirer.stop()]);
  }

  /**
   * Another worker may take an overdue task, so work that can be stopped is stopped. Other work
   * would go on anyway, and its result is worth keeping.
   */
  #expire(): void {
    for (const attempt of this.held) {
      if (attempt.over || !attempt.isOverdue || !attempt.execution?.heedsAbort) continue;
      // If the database was not to blame, the task may be. It then pays for the lapse.
      if (this.#unansweredSince > attempt.heldUntil) attempt.lose();
      else attempt.abort("The worker cannot reach the database", { kind: "interrupted" });
    }
  }

  async #renew(everyMs: number): Promise<void> {
    // Taken before the statement, so that our idea of a lease ends no later than the database's.
    const now = performance.now();
    const minAge = this.#suspicious ? 0 : everyMs / 2;
    this.#suspicious = false;
    const attempts = [...this.held].filter((attempt) => now - attempt.startedAt >= minAge);

    const due = attempts.filter(
      (attempt) => !attempt.lost && attempt.heldUntil - now < (this.leaseMs * 2) / 3,
    );
    const renewed = new Set(due.length > 0 ? await renewLeases(this.db, due, this.leaseMs) : []);
    for (const attempt of renewed) attempt.heldUntil = now + this.leaseMs;
    // Never twice in a row, since the lock may be a transaction's that waits for the handler.
    for (const attempt of due)
      attempt.yieldsToRenewal =
        !attempt.yieldsToRenewal && attempt.heldUntil - now < this.leaseMs / 2;

    const doubtful = attempts.filter((attempt) => !attempt.over && !renewed.has(attempt));
    if (doubtful.length === 0) return;
    for (const attempt of await lostLeases(this.db, doubtful)) if (!attempt.parking) attempt.lose();
  }
}
