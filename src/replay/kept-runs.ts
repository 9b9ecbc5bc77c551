import { and, isNull } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { tasks } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
import type { ClaimedTask } from "../queue/store.js";
import type { QueuedTool } from "../tools/tool.js";
import type { Run } from "./run.js";

// A smaller journal is read and replayed in about the time of one more statement.
const MIN_BYTES = 256 * 2 ** 10;
const MIN_OUTCOMES = 20;
const MAX_GROWTH = 128 * 2 ** 20;
const MAX_AGE_MS = 10 * 60_000;

function memoryUsed(): number {
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/**
 * Handlers with long journals stay in memory while their tasks wait, so that a loop does not
 * replay all its turns at each one. One that is dropped, or whose task goes elsewhere, is replayed.
 */
export class KeptRuns {
  readonly #runs = new Map<string, { run: Run; keptAt: number }>();
  /** What one handler holds cannot be measured, so the process's growth above this stands for all. */
  #floor = Infinity;

  constructor(private readonly db: Database) {}

  /** The task's run, unless continuing it could differ from a replay. */
  take(task: ClaimedTask, tool: QueuedTool): Run | undefined {
    const run = this.#runs.get(task.id)?.run;
    this.#runs.delete(task.id);
    if (run?.tool !== tool || run.strayed) return undefined;
    const { task: before, unreturned } = run.attempt;
    // Another worker has run it since, or what it had read has been edited.
    if (before.runs + 1 !== task.runs || before.extra?.edits !== task.extra?.edits)
      return undefined;
    // A step that was given up has called `ctx` meanwhile, and later calls might wait for that one.
    return unreturned === 0 ? run : undefined;
  }

  keep(run: Run): void {
    const { past, waits } = run.driver.journal;
    const { bytes, nextSeq } = past;
    const replaysSlowly = bytes >= MIN_BYTES || nextSeq >= MIN_OUTCOMES || run.replaysSlowly;
    if (!replaysSlowly || bytes > MAX_GROWTH) return;
    // After a replay, a step's next try has a new function, with new streams for it to read.
    if (waits.hasBackoff) return;
    this.#fit();
    this.#runs.set(run.attempt.id, { run, keptAt: performance.now() });
  }

  /** Also drops the runs that are old, or whose tasks have ended or have run elsewhere. */
  async trim(): Promise<void> {
    if (this.#runs.size === 0) return;
    this.#fit();
    const kept = [...this.#runs];
    const { id, runs, finishedAt } = tasks;
    const isKept = and(anyOf(id, [...this.#runs.keys()]), isNull(finishedAt));
    const rows = await this.db.run(build.select({ id, runs }).from(tasks).where(isKept));
    const runsOf = new Map(rows.map((row) => [row.id, row.runs]));
    for (const [taskId, each] of kept) {
      // One more claim may be this worker's own.
      const goesOn = (runsOf.get(taskId) ?? Infinity) <= each.run.attempt.task.runs + 1;
      const isStale = !goesOn || performance.now() - each.keptAt > MAX_AGE_MS;
      if (isStale && this.#runs.get(taskId) === each) this.#runs.delete(taskId);
    }
  }

  #fit(): void {
    const used = memoryUsed();
    this.#floor = this.#runs.size === 0 ? used : Math.min(this.#floor, used);
    if (used - this.#floor > MAX_GROWTH) this.#runs.clear();
  }
}
