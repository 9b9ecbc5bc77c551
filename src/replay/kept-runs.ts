import { and, isNull } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { tasks } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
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

  take(id: string): Run | undefined {
    const run = this.#runs.get(id)?.run;
    this.#runs.delete(id);
    return run;
  }

  keep(run: Run): void {
    const { bytes, nextSeq } = run.driver.journal.past;
    const replaysSlowly = bytes >= MIN_BYTES || nextSeq >= MIN_OUTCOMES || run.replaysSlowly;
    if (!replaysSlowly || bytes > MAX_GROWTH) return;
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
