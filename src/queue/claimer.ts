import type { Database } from "../db/database.js";
import { type ClaimedTask, claimTasks, undoClaims } from "./store.js";

export const POLL_MS = 500;
// About how long TCP goes on trying to deliver what was sent.
const MAY_ARRIVE_MS = 15 * 60_000;

interface Claim {
  tasks: ClaimedTask[];
  token: number;
  /** By `performance.now()`. */
  heldUntil: number;
  /** Set if the whole queue had nothing for this worker: how soon to look again. */
  emptyForMs: number | undefined;
}

/** Makes one worker's claims, each from where the last one stopped. */
export class Claimer {
  /** By tool, the owner and limit key that were served last. */
  readonly #turns = new Map<string, [string, string]>();
  #lastOwner = "";
  #token = 0;
  /** By token, when each claim was sent whose answer was lost or late. */
  readonly #unanswered = new Map<number, number>();
  #undoAt = 0;
  #marks: unknown;
  #readHeadsAt = 0;

  constructor(
    private readonly db: Database,
    private readonly worker: string,
    private readonly leaseMs: number,
  ) {}

  /**
   * A claim with no answer may hold tasks. It is undone at every poll for a while, because it may
   * reach the database only later, and because an undo skips a locked row.
   */
  async undoUnanswered(isLastChance = false): Promise<void> {
    const now = performance.now();
    if (this.#unanswered.size === 0 || (now < this.#undoAt && !isLastChance)) return;
    await undoClaims(this.db, this.worker, [...this.#unanswered.keys()]);
    this.#undoAt = now + POLL_MS / 2;
    for (const [token, sentAt] of this.#unanswered)
      if (now - sentAt > MAY_ARRIVE_MS) this.#unanswered.delete(token);
  }

  /** Undefined if the answer came so late that the leases might run out before their first renewal. */
  async claim(wanted: number, tools: string[], fitting: string[]): Promise<Claim | undefined> {
    const { worker, leaseMs } = this;
    const now = performance.now();
    const token = (this.#token % (2 ** 31 - 1)) + 1;
    this.#token = token;
    this.#unanswered.set(token, now);
    // A late commit or a lapsed lease queues a task before the marks, so drop them now and then.
    if (now - this.#readHeadsAt > POLL_MS) this.#marks = undefined;
    const fromHeads = this.#marks === undefined;
    if (fromHeads) this.#readHeadsAt = now;
    const { tasks, retryMs, marks } = await claimTasks(this.db, {
      worker,
      token,
      leaseMs,
      wanted,
      tools,
      turns: this.#turns,
      lastOwner: this.#lastOwner,
      marks: this.#marks,
      fitting,
    });
    if (performance.now() - now > leaseMs / 2) return undefined;
    this.#unanswered.delete(token);

    for (const { tool, owner, extra } of tasks) {
      this.#turns.set(tool, [owner, extra?.limitKey ?? ""]);
      this.#lastOwner = owner;
    }
    this.#marks = tasks.length === wanted ? marks : undefined;
    const isEmpty = tasks.length === 0 && fromHeads;
    return {
      tasks,
      token,
      heldUntil: now + leaseMs,
      emptyForMs: isEmpty ? Math.ceil(retryMs ?? POLL_MS) : undefined,
    };
  }
}
