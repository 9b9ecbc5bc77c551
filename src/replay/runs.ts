import type { Database } from "../db/database.js";
import { createLogWriter, type LogWriter } from "../logs/store.js";
import type { Attempt } from "../queue/attempt.js";
import type { Runner } from "../queue/worker.js";
import type { QueuedTool } from "../tools/tool.js";
import { callHandler } from "./context.js";
import { KeptRuns } from "./kept-runs.js";
import { Rechecks } from "./rechecks.js";
import { Run, type Shared } from "./run.js";
import {
  createJournalWriter,
  createLiveRenewer,
  type JournalWriter,
  type LiveRenewer,
  type RetryPolicy,
  readDefaultRetry,
} from "./store.js";
import { UndoRun } from "./undo/run.js";

/** Runs the handlers of one worker. */
export class Runs implements Runner, Shared {
  readonly writeJournal: JournalWriter;
  readonly writeLogs: LogWriter;
  readonly renewLive: LiveRenewer;
  readonly invoke = callHandler;
  readonly rechecks = new Rechecks();
  defaultRetry!: RetryPolicy;
  readonly #kept: KeptRuns;

  constructor(private readonly db: Database) {
    this.writeJournal = createJournalWriter(db);
    this.writeLogs = createLogWriter(db);
    this.renewLive = createLiveRenewer(db);
    this.#kept = new KeptRuns(db);
  }

  async start(): Promise<void> {
    this.defaultRetry = await readDefaultRetry(this.db);
  }

  executionFor(attempt: Attempt, tool: QueuedTool): Run {
    if (attempt.task.extra?.undoOf) return new UndoRun(this, tool, attempt);
    return this.#kept.take(attempt.task, tool) ?? new Run(this, tool, attempt);
  }

  keep(run: Run): void {
    this.#kept.keep(run);
  }

  trim(): void {
    this.rechecks.trim();
    // In an outage they stay, and the next call tries again.
    this.#kept.trim().catch(() => {});
  }
}
