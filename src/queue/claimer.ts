import type { Database } from "../db/database.js";
import { type ClaimedTask, claimTasks, undoClaim } from "./store.js";

export const POLL_MS = 500;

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
  #unanswered: number | undefined;
  #marks: unknown;
  #readHeadsAt = 0;

  constructor(
    private readonly db: Database,
    private readonly worker: string,
    private readonly leaseMs: number,
  ) {}

  /** A claim whose answer was lost or late may still hold tasks. */
  async undoUnanswered(): Promise<void> {
    if (this.#unanswered !== undefined) await undoClaim(this.db, this.worker, this.#unanswered);
    this.#unanswered = undefined;
  }

  /** Undefined if the answer came so late that the leases may be someone else's already. */
  async claim(wanted: number, tools: string[], fitting: string[]): Promise<Claim | undefined> {
    const { worker, leaseMs } = this;
    const now = performance.now();
    const token = (this.#token % (2 ** 31 - 1)) + 1;
    this.#token = token;
    this.#unanswered = token;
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
    const heldUntil = now + leaseMs;
    if (performance.now() > heldUntil) return undefined;
    this.#unanswered = undefined;

    for (const { tool, owner, extra } of tasks) {
      this.#turns.set(tool, [owner, extra?.limitKey ?? ""]);
      this.#lastOwner = owner;
    }
    this.#marks = tasks.length === wanted ? marks : undefined;
    const isEmpty = tasks.length === 0 && fromHeads;
    return {
      tasks,
      token,
      heldUntil,
      emptyForMs: isEmpty ? Math.ceil(retryMs ?? POLL_MS) : undefined,
    };
  }
}
