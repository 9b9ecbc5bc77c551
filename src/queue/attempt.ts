import { setTimeout as delay } from "node:timers/promises";
import type { Span } from "@opentelemetry/api";
import type { Database } from "../db/database.js";
import { hintKey } from "../db/hints.js";
import { persist } from "../db/persist.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import type { QueuedTool, Tools } from "../tools/tool.js";
import { failed, type Outcome } from "./outcome.js";
import type { ProgressWriter } from "./progress-writer.js";
import { type ClaimedTask, isLost, type Lease } from "./store.js";
import { startAttemptSpan } from "./traces.js";

const RENEWAL_POLL_MS = 50;
const STALL_MS = 1000;

/** What an attempt and its handler need of their worker. */
export interface Host {
  readonly db: Database;
  readonly settings: Settings;
  readonly tools: Tools;
  readonly log: Log;
  readonly progress: Pick<ProgressWriter, "report" | "flush">;
  readonly stopped: boolean;
  /** Calls `expire` after `ms`, unless the function returned is called first. */
  timeLimit(ms: number, expire: () => void): () => void;
  /** Called once, as soon as the outcome is known. The handler may still be running. */
  ended(attempt: Attempt, outcome: Outcome): void;
}

export interface RunningStep {
  name: string;
  /** When its present try began, by this process's monotonic clock. */
  readonly startedAt: number;
  readonly inner: Iterable<RunningStep> | undefined;
}

/** The code that runs under an attempt. */
export interface Execution {
  readonly tool: QueuedTool;
  readonly steps: RunningStep[];
  /** Runs the handler, and ends the attempt with its outcome. */
  execute(attempt: Attempt): void;
  abort(reason: Error): void;
  /** Whether an abort would stop work that must not go on without a lease. */
  readonly heedsAbort: boolean;
  /** Whether handing it back now would lose work that cannot be done again. */
  readonly mustFinish: boolean;
  /** Hears how the attempt ended. The outcome is saved once the promise, if any, has resolved. */
  ended(outcome: Outcome): Promise<unknown> | undefined;
}

/** The time for which a worker holds a task, under one lease. */
export class Attempt implements Lease {
  readonly id: string;
  readonly startedAt = performance.now();
  execution: Execution | undefined;
  span: Span | undefined;
  over = false;
  /** Nothing more of it is to be saved. */
  lost = false;
  /** A statement that may park the task is in flight, so a missing lease need not be a lost one. */
  parking = false;
  /** How many calls of `persist` have not returned. Once the attempt is over, they never do. */
  unreturned = 0;
  #liftLimit: (() => void) | undefined;
  /** How many waits for the database are taking long, and whether one has. */
  #stalls = 0;
  #hasStalled = false;

  constructor(
    readonly task: ClaimedTask,
    readonly worker: string,
    readonly token: number,
    /** When the lease runs out, by this process's monotonic clock. */
    public heldUntil: number,
    readonly host: Host,
  ) {
    this.id = task.id;
  }

  begin(execution: Execution): void {
    const { timeoutMs } = execution.tool;
    this.execution = execution;
    this.span = startAttemptSpan(this.task);
    if (timeoutMs) this.#limitTo(timeoutMs);
    execution.execute(this);
  }

  /** The time starts again if the handler has had to wait for the database. */
  #limitTo(timeoutMs: number): void {
    this.#liftLimit = this.host.timeLimit(timeoutMs, () => {
      if (this.#hasStalled || this.#stalls > 0) this.#limitTo(timeoutMs);
      else this.fail(new Error(`The attempt timed out after ${timeoutMs} ms`));
      this.#hasStalled = false;
    });
  }

  end(outcome: Outcome): void {
    if (this.over) return;
    this.over = true;
    this.#liftLimit?.();
    this.host.ended(this, outcome);
  }

  /** Ends the attempt without waiting for its handler, and tells the handler to stop. */
  abort(reason: string, outcome: Outcome): void {
    if (this.over) return;
    this.end(outcome);
    this.execution?.abort(new DOMException(reason, "AbortError"));
  }

  fail(error: unknown): void {
    const outcome = failed(error, this.host.settings);
    this.abort(outcome.kind === "failed" ? outcome.error.message : "", outcome);
  }

  lose(): void {
    this.lost = true;
    this.abort("The task has ended, or this worker has lost its lease", { kind: "lost" });
  }

  /**
   * The lease has run out, though it is ours until a sweeper takes it. Never on the embedded
   * database: no other process can take a task there, and a long transaction delays renewals.
   */
  get isOverdue(): boolean {
    return this.heldUntil < performance.now() && Boolean(this.host.settings.databaseUrl);
  }

  /** Resolves once an overdue lease has been renewed, or the attempt is over. */
  async renewed(): Promise<void> {
    while (this.isOverdue && !this.over) {
      this.#hasStalled = true;
      await delay(RENEWAL_POLL_MS);
    }
  }

  #watchForStall<Value>(statement: Promise<Value>): Promise<Value> {
    let isLong = false;
    const timer = setTimeout(() => {
      isLong = true;
      this.#stalls++;
    }, STALL_MS);
    return statement.finally(() => {
      clearTimeout(timer);
      if (!isLong) return;
      this.#stalls--;
      this.#hasStalled = true;
    });
  }

  /**
   * Sends a statement until it gives something other than undefined, which stands for a locked row
   * or a lost lease. The handler never sees a database error: an outage is waited out, and any
   * other error fails the attempt. Once the attempt is over, this never settles.
   */
  async persist<Value>(send: () => Promise<Value | undefined>): Promise<Value> {
    this.unreturned++;
    if (this.over) return never();
    const sendOrCheck = async (): Promise<Value | undefined> => {
      const value = await send();
      if (value === undefined && (await isLost(this.host.db, this))) this.lose();
      return value;
    };
    const sent = persist(sendOrCheck, () => !this.over).catch((error) => this.fail(error));
    const value = await (this.#liftLimit ? this.#watchForStall(sent) : sent);
    if (this.over) return never();
    this.unreturned--;
    return value as Value;
  }

  /** Listens for hints about the task. Returns a function that stops listening. */
  onChange(listener: () => void): () => void {
    const key = hintKey(this.id);
    return this.host.db.hints.on("changed", (keys) => {
      if (keys.length === 0 || keys.includes(key)) listener();
    });
  }
}

/** A handler is stopped by a promise that never settles, so that no `catch` or `finally` runs. */
export function never(): Promise<never> {
  return new Promise(() => {});
}
