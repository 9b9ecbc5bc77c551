import { setTimeout as delay } from "node:timers/promises";
import type { Span } from "@opentelemetry/api";
import type { Database } from "../db/database.js";
import { hintKey } from "../db/hints.js";
import { isOutage } from "../errors.js";
import type { Log } from "../log.js";
import type { LogWriter } from "../logs/store.js";
import { never } from "../replay/call.js";
import type { Run } from "../replay/run.js";
import {
  checkWaits,
  type Entry,
  type JournalWriter,
  loadJournal,
  type WaitReply,
  type WaitRequest,
  type Write,
} from "../replay/store.js";
import type { Settings } from "../settings.js";
import type { Tools } from "../tools/tool.js";
import { inSpan } from "../traces.js";
import { failed, type Outcome } from "./outcome.js";
import type { ProgressWriter } from "./progress-writer.js";
import type { ClaimedTask } from "./store.js";
import { type Lease, lostLeases } from "./store.js";
import { startAttemptSpan } from "./traces.js";

/** What attempts and runs need of their worker. */
export interface Host {
  readonly db: Database;
  readonly settings: Settings;
  readonly tools: Tools;
  readonly log: Log;
  readonly progress: ProgressWriter;
  readonly writeJournal: JournalWriter;
  readonly writeLogs: LogWriter;
  readonly stopped: boolean;
  /** Calls `expire` after `ms`, unless the function returned is called first. */
  timeLimit(ms: number, expire: () => void): () => void;
  /** For the test kit: the handler has called a step or a wait. */
  called?(attempt: Attempt, name: string): void;
  /** For the test kit: whether the handler must start again before it gets these outcomes. */
  mustReplay?(attempt: Attempt, settled: Entry[]): boolean;
  /** Called once, as soon as the outcome is known. The handler may still be running. */
  ended(attempt: Attempt, outcome: Outcome): void;
}

export const OUTAGE_RETRY_MS = 200;

/** The time for which a worker holds a task, under one lease. */
export class Attempt implements Lease {
  readonly id: string;
  readonly startedAt = performance.now();
  run: Run | undefined;
  span: Span | undefined;
  over = false;
  /** A statement is under way that may give the lease up. */
  parking = false;
  #liftLimit: (() => void) | undefined;

  constructor(
    readonly task: ClaimedTask,
    readonly worker: string,
    readonly token: number,
    /** When the lease runs out, by this process's monotonic clock. */
    public heldUntil: number,
    private readonly host: Host,
  ) {
    this.id = task.id;
  }

  /** Starts a run, or goes on with one that was kept while the task waited. */
  begin(run: Run): void {
    const { timeoutMs } = run.tool;
    this.run = run;
    this.span = startAttemptSpan(this.task);
    if (timeoutMs) {
      const timeOut = (): void =>
        this.fail(new Error(`The attempt timed out after ${timeoutMs} ms`));
      this.#liftLimit = this.host.timeLimit(timeoutMs, timeOut);
    }
    if (run.attempt === this) void inSpan(this.span, () => run.start());
    else run.resume(this);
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
    this.run?.abort(new DOMException(reason, "AbortError"));
  }

  fail(error: unknown): void {
    const outcome = failed(error, this.host.settings);
    this.abort(outcome.kind === "failed" ? outcome.error.message : "", outcome);
  }

  lose(): void {
    this.heldUntil = 0;
    this.abort("The task has ended, or this worker has lost its lease", { kind: "lost" });
  }

  /**
   * Sends a statement until it gives something other than undefined, which stands for a locked row
   * or a lost lease. The database's troubles are not the handler's: the lease decides how long an
   * outage may last, any other error fails the attempt, and once that is over this never settles.
   */
  async persist<Value>(send: () => Promise<Value | undefined>): Promise<Value> {
    for (let pauseMs = 5; !this.over; pauseMs = Math.min(pauseMs * 2, OUTAGE_RETRY_MS)) {
      try {
        const value = await send();
        if (value !== undefined) return this.over ? never() : value;
        if ((await lostLeases(this.host.db, [this])).length > 0) this.lose();
      } catch (error) {
        if (!isOutage(error)) this.fail(error);
      }
      if (!this.over) await delay(pauseMs);
    }
    return never();
  }

  async loadJournal(): Promise<Entry[]> {
    return this.task.runs === 0 ? [] : this.persist(() => loadJournal(this.host.db, this.id));
  }

  write(writes: Write[]): Promise<unknown> {
    return this.persist(() => this.host.writeJournal({ lease: this, writes }));
  }

  async checkWaits(request: WaitRequest): Promise<WaitReply> {
    const { db, progress } = this.host;
    // The log too, since the next run tells its replayed lines by what is stored.
    if (request.park) await Promise.all([progress.flush(this), this.run?.flushLog()]);
    this.parking = request.park;
    const reply = await this.persist(() => checkWaits(db, this, request));
    this.parking = false;
    if (reply.parked || request.opened.length + request.withdrawn.length > 0) {
      const rootId = this.task.extra?.rootId;
      db.hints.send("changed", rootId ? [this.id, rootId] : [this.id]);
    }
    return reply;
  }

  /** Listens for hints about the task. Returns the way to stop. */
  onChange(listener: () => void): () => void {
    const key = hintKey(this.id);
    return this.host.db.hints.on("changed", (keys) => {
      if (keys.length === 0 || keys.includes(key)) listener();
    });
  }
}
