import type { Database } from "../db/database.js";

export interface QueueStats {
  tool: string;
  depth: number;
  running: number;
  waiting: number;
  /** Part of `waiting`. */
  backingOff: number;
  oldestWaitMs: number | null;
  /** In the last hour. */
  recentCompletions: number;
  /** Part of `recentCompletions`. */
  recentErrorResults: number;
  recentFailures: number;
  liveWorkers: number;
}

export function readQueueStats(db: Database): Promise<QueueStats[]> {
  return db.query(`
    select tool, depth, running, waiting, date_part('epoch', oldest_wait) * 1000 as oldest_wait_ms,
      backing_off, recent_completions, recent_error_results, recent_failures, live_workers
    from taskledger.queue_stats
    order by tool`);
}

/** How many tasks had to be counted for these figures. */
export function tasksCounted(queues: QueueStats[]): number {
  return queues
    .flatMap((q) => [q.depth, q.running, q.waiting, q.recentCompletions, q.recentFailures])
    .reduce((sum, count) => sum + count, 0);
}

export interface CommonError {
  tool: string;
  kind: "backing off" | "error result" | "failed";
  message: string | null;
  tasks: number;
}

/** The three commonest of each tool and kind. */
export function readCommonErrors(db: Database): Promise<CommonError[]> {
  return db.query(`
    select tool, kind, message, tasks from (
      select *, row_number() over (partition by tool, kind order by tasks desc, message) as place
      from taskledger.common_errors) as ranked
    where place <= 3
    order by place`);
}
