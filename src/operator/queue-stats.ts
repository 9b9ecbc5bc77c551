import { getViewSelectedFields, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { type commonErrors, queueStats, recentOutcomes } from "../db/schema/views.js";

export interface QueueStats extends Omit<typeof queueStats.$inferSelect, "oldestWait"> {
  oldestWaitMs: number | null;
}

export function readQueueStats(db: Database): Promise<QueueStats[]> {
  const { oldestWait, ...counts } = getViewSelectedFields(queueStats);
  const ms = sql<number | null>`date_part('epoch', ${oldestWait}) * 1000`;
  return db.run(
    build
      .select({ ...counts, oldestWaitMs: ms.as("oldest_wait_ms") })
      .from(queueStats)
      .orderBy(counts.tool),
  );
}

/** How many tasks had to be counted for these figures. */
export function tasksCounted(queues: QueueStats[]): number {
  return queues
    .flatMap((q) => [q.depth, q.running, q.waiting, q.recentCompletions, q.recentFailures])
    .reduce((sum, count) => sum + count, 0);
}

export type CommonError = typeof commonErrors.$inferSelect;

/** The three commonest of each tool and kind. */
export function readCommonErrors(db: Database): Promise<CommonError[]> {
  return db.query(`
    select tool, kind, message, tasks from (
      select *, row_number() over (partition by tool, kind order by tasks desc, message) as place
      from taskledger.common_errors) as ranked
    where place <= 3
    order by place`);
}

export interface Minute {
  minutesAgo: number;
  succeeded: number;
  /** Includes those that returned an error result. */
  failed: number;
}

/** Outcomes in the last hour. A minute with none is left out. */
export function readThroughput(db: Database): Promise<Minute[]> {
  const { at, outcome } = recentOutcomes;
  const age = sql<number>`greatest(0, floor(date_part('epoch', now() - ${at}) / 60))::integer`;
  return db.run(
    build
      .select({
        minutesAgo: age.as("minutes_ago"),
        succeeded: sql<number>`count(*) filter (where ${outcome} = 'succeeded')`.as("succeeded"),
        failed: sql<number>`count(*) filter (where ${outcome} <> 'succeeded')`.as("failed"),
      })
      .from(recentOutcomes)
      .groupBy(({ minutesAgo }) => minutesAgo),
  );
}
