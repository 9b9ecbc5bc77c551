import type { ClaimedTask } from "../queue/store.js";
import type { QueuedTool } from "../tools/tool.js";
import type { Run } from "./run.js";

// A smaller journal is read and replayed in about the time of one more statement.
const MIN_BYTES = 256 * 2 ** 10;
const MAX_BYTES = 128 * 2 ** 20;
const MAX_AGE_MS = 10 * 60_000;

/**
 * Handlers with long journals stay in memory while their tasks wait, so that a loop does not
 * replay all its turns at each one. One that is dropped, or whose task goes elsewhere, is replayed.
 */
export class KeptRuns {
  readonly #runs = new Map<string, { run: Run; bytes: number; keptAt: number }>();
  #bytes = 0;

  keep(run: Run): void {
    const { bytes } = run.journal;
    if (bytes < MIN_BYTES || bytes > MAX_BYTES) return;
    this.#drop(run.attempt.id);
    this.#runs.set(run.attempt.id, { run, bytes, keptAt: performance.now() });
    this.#bytes += bytes;
    this.trim();
  }

  /** The task's run, if no other has come between and its tool's code is the same. */
  take(task: ClaimedTask, tool: QueuedTool): Run | undefined {
    const run = this.#runs.get(task.id)?.run;
    if (!run) return undefined;
    this.#drop(task.id);
    const next = Math.max(run.attempt.task.runs, 1) + 1;
    return task.runs === next && run.tool === tool && !run.strayed ? run : undefined;
  }

  /** Drops the oldest, down to the bounds. */
  trim(): void {
    for (const [id, { keptAt }] of this.#runs) {
      if (this.#bytes <= MAX_BYTES && performance.now() - keptAt < MAX_AGE_MS) return;
      this.#drop(id);
    }
  }

  #drop(id: string): void {
    this.#bytes -= this.#runs.get(id)?.bytes ?? 0;
    this.#runs.delete(id);
  }
}
