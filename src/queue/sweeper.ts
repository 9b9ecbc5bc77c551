import type { Database } from "../db/database.js";
import { removeChunks } from "../files/store.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Activity } from "./activity.js";
import { applyDeadlines, applyRetention, recoverLeases, SWEEP_BATCH } from "./sweep.js";

const SWEEP_MS = 1000;
// A transaction that stays open makes sweeps slow, and they must not take the queue's time.
const LONGEST_PAUSE_MS = 3000;
const PAUSE_PER_MS = 20;

/** Recovers lapsed leases and applies deadlines, TTL and retention. Any number may run at once. */
export function startSweeper(
  db: Database,
  retentionMs: number,
  log: Log,
  activity: Activity,
  spared: () => string[],
): Periodic {
  const sweeper = new Periodic(LONGEST_PAUSE_MS, log, async () => {
    const start = performance.now();
    const lapsed = await recoverLeases(db, spared());
    for (const { id: taskId, tool, attempt, retrying } of lapsed) {
      activity.leaseLapsed(tool);
      log.warn(
        { taskId, tool, attempt },
        `lease lapsed; the task ${retrying ? "will be retried" : "failed"}`,
      );
    }
    const overdue = await applyDeadlines(db);
    for (const { id: taskId, tool, attempt } of overdue) {
      log.warn({ taskId, tool, attempt }, "task failed at its deadline");
    }
    const old = await applyRetention(db, retentionMs);
    const moreChunks = await removeChunks(db);
    if (moreChunks || Math.max(lapsed.length, overdue.length, old) >= SWEEP_BATCH) return 0;
    return Math.max(SWEEP_MS, (performance.now() - start) * PAUSE_PER_MS);
  });
  sweeper.runSoon();
  return sweeper;
}
