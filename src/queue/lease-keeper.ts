import { performance } from "node:perf_hooks";
import type { Database } from "../db/database.js";
import { persist } from "../db/persist.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Attempt } from "./attempt.js";
import { lostLeases, renewLeases } from "./store.js";

// Twice a second, so that a cancel arrives within a second even when its hint is lost.
const CHECK_MS = 500;

/** A moment by the wall clock, and by two clocks that stop while the event loop is blocked. */
interface Moment {
  wallMs: number;
  awakeMs: number;
  idleMs: number;
}

/** Renews a worker's leases, and aborts the attempts whose leases are lost or have run out. */
export class LeaseKeeper {
  readonly held = new Set<Attempt>();
  /** Those whose rows a renewal has found locked, in the order of their turns to wait. */
  readonly #lockedOut = new Set<Attempt>();
  /** Those whose leases are left to lapse, unless an outage is found. */
  readonly #blamed = new WeakSet<Attempt>();
  readonly #renewer: Periodic;
  readonly #waiter: Periodic;
  readonly #expirer: Periodic;
  readonly #unlisten: () => void;
  #suspicious = false;
  /** When the first statement was sent of those that have failed, or have no answer yet. */
  #unanswered: Moment | undefined;
  #awakeMs = 0;

  constructor(
    private readonly db: Database,
    private readonly leaseMs: number,
    log: Log,
  ) {
    const everyMs = Math.min(CHECK_MS, leaseMs / 6);
    this.#renewer = new Periodic(everyMs, log, async () => {
      const sentAt = performance.now();
      this.#unanswered ??= this.#now();
      await this.#renew(everyMs);
      // A lease that ran out before this answer came is still the outage's doing.
      this.#expire();
      // A late answer may leave leases overdue, so the outage lasts until one comes in time.
      if (performance.now() - sentAt > leaseMs / 3) return 0;
      this.#unanswered = undefined;
      return everyMs;
    });
    this.#waiter = new Periodic(leaseMs, log, () => this.#waitForLock());
    let tickedAt = performance.now();
    // A separate job, because the renewer hangs while the database does not answer.
    this.#expirer = new Periodic(everyMs / 2, log, async () => {
      const gapMs = performance.now() - tickedAt;
      tickedAt += gapMs;
      if (gapMs < everyMs) this.#awakeMs += gapMs;
      this.#expire();
    });
    this.#unlisten = db.hints.on("ended", () => {
      this.#suspicious = true;
      this.#renewer.runSoon();
    });
  }

  get cannotRenew(): boolean {
    return performance.now() - (this.#unanswered?.wallMs ?? Infinity) > this.leaseMs / 3;
  }

  async stop(): Promise<void> {
    this.#unlisten();
    // Nothing needs the renewal that it may be waiting for.
    void this.#waiter.stop();
    await Promise.all([this.#renewer.stop(), this.#expirer.stop()]);
  }

  /**
   * Another worker may take an overdue task, so work that can be stopped is stopped. Other work
   * would go on anyway, and its result is worth keeping.
   */
  #expire(): void {
    const overdue = [...this.held].filter(
      (attempt) => !attempt.over && attempt.isOverdue && attempt.execution?.heedsAbort,
    );
    if (overdue.length === 0) return;
    const askedAt = this.#unanswered ?? this.#now();
    const isAway = this.#keptWaiting(askedAt);
    const byOutage = isAway ? Promise.resolve(true) : this.#findOutage(overdue, askedAt);
    const reason = isAway ? "cannot reach the database" : "could not renew its lease in time";
    for (const attempt of overdue)
      attempt.abort(`The worker ${reason}`, { kind: "interrupted", byOutage });
  }

  /**
   * For leases that ran out with no clear sign of an outage, though one may have just begun. If the
   * database answers promptly, the tasks may be to blame, and they pay for the lapse.
   */
  async #findOutage(attempts: Attempt[], askedAt: Moment): Promise<boolean> {
    for (const attempt of attempts) this.#blamed.add(attempt);
    await persist(
      () => lostLeases(this.db, attempts),
      () => attempts.some(({ lost }) => !lost),
    ).catch(() => {});
    if (!this.#keptWaiting(askedAt)) return false;
    for (const attempt of attempts) this.#blamed.delete(attempt);
    return true;
  }

  /**
   * A blocked event loop must not pass for an outage. Idle time is the surest sign of a wait, but a
   * busy process has none.
   */
  #keptWaiting(askedAt: Moment): boolean {
    const { awakeMs, idleMs } = this.#now();
    return (
      idleMs - askedAt.idleMs > this.leaseMs / 6 || awakeMs - askedAt.awakeMs > this.leaseMs / 3
    );
  }

  #now(): Moment {
    const idleMs = performance.eventLoopUtilization().idle;
    return { wallMs: performance.now(), awakeMs: this.#awakeMs, idleMs };
  }

  async #renew(everyMs: number): Promise<void> {
    const now = performance.now();
    const minAge = this.#suspicious ? 0 : everyMs / 2;
    this.#suspicious = false;
    const attempts = [...this.held].filter((attempt) => now - attempt.startedAt >= minAge);

    const due = attempts.filter((attempt) => this.#isDue(attempt));
    const renewed = new Set(due.length > 0 ? await this.#extend(due, false) : []);
    for (const attempt of due) if (!renewed.has(attempt)) this.#lockedOut.add(attempt);
    if (renewed.size < due.length) this.#waiter.runSoon();

    const doubtful = attempts.filter((attempt) => !attempt.over && !renewed.has(attempt));
    if (doubtful.length === 0) return;
    for (const attempt of await lostLeases(this.db, doubtful)) if (!attempt.parking) attempt.lose();
  }

  /**
   * On a slow disk, one write after another can keep a row locked whenever the renewer looks. So
   * this queues for the lock, for one task at a time. A batch may free the other rows with it.
   */
  async #waitForLock(): Promise<number | undefined> {
    for (const attempt of this.#lockedOut)
      if (!this.#isDue(attempt)) this.#lockedOut.delete(attempt);
    // A lock that has outlasted a lease may well stay, so those tasks go last.
    const queue = [...this.#lockedOut].sort((a, b) => Number(a.isOverdue) - Number(b.isOverdue));
    const [first] = queue;
    if (!first) return;
    await this.#extend(queue, true).finally(() => this.#lockedOut.delete(first));
    return 0;
  }

  #isDue(attempt: Attempt): boolean {
    const left = attempt.heldUntil - performance.now();
    const isWanted = this.held.has(attempt) && !attempt.lost && !this.#blamed.has(attempt);
    return isWanted && left < (this.leaseMs * 2) / 3;
  }

  async #extend(attempts: Attempt[], waits: boolean): Promise<Attempt[]> {
    // Taken before the statement, so that our idea of a lease ends no later than the database's.
    const until = performance.now() + this.leaseMs;
    const renewed = await renewLeases(this.db, attempts, this.leaseMs, waits);
    for (const attempt of renewed) attempt.heldUntil = Math.max(attempt.heldUntil, until);
    return renewed;
  }
}
