import { getViewSelectedFields, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { type commonErrors, queueStats } from "../db/schema/views.js";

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

/** The tasks that a figure counted finished between these times, both included. */
export interface Window {
  since: Date;
  until: Date;
}

type CommonError = typeof commonErrors.$inferSelect;

export interface Trouble extends Pick<CommonError, "tool" | "kind" | "tasks"> {
  since: Date;
  /** Null for the kinds that are not limited to the last hour. */
  until: Date | null;
  causes: number;
  commonest: Pick<CommonError, "cause" | "message" | "tasks">[];
}

/** One for each tool and kind, with its three commonest causes. */
export function readTroubles(db: Database): Promise<Trouble[]> {
  return db.query(`
    select tool, kind, sum(tasks)::integer as tasks, count(*)::integer as causes,
      taskledger._recent_since() as since, max(last_finished_at) as until,
      json_agg(json_build_object('cause', cause, 'message', message, 'tasks', tasks) order by place)
        filter (where place <= 3) as commonest
    from (
      select *, row_number() over (partition by tool, kind order by tasks desc, cause) as place
      from taskledger.common_errors) as ranked
    group by tool, kind
    order by tool`);
}

export type Outcome = "succeeded" | "error result" | "failed";

export interface ToolOutcome extends Window {
  tool: string;
  outcome: Outcome;
  /** Without those that have been removed, which no list can show. */
  tasks: number;
  removed: number;
}

export interface Minute {
  minutesAgo: number;
  succeeded: number;
  /** Includes those that returned an error result. */
  failed: number;
}

/** The last hour's outcomes, by tool and by minute. A minute with none is left out. */
export async function readOutcomes(
  db: Database,
): Promise<{ outcomes: ToolOutcome[]; minutes: Minute[] }> {
  // A full join is never a nested loop, which would take hours after a burst of removals.
  const rows = await db.query<ToolOutcome & Minute>(`
    select tool, outcome, minutes_ago, taskledger._recent_since() as since, max(at) as until,
      count(*) filter (where removal.task_id is null)::integer as tasks,
      count(removal.task_id)::integer as removed,
      count(*) filter (where outcome = 'succeeded')::integer as succeeded,
      count(*) filter (where outcome <> 'succeeded')::integer as failed
    from (
      select tool, outcome, at, task_id, greatest(0,
        60 - floor(date_part('epoch', at - taskledger._recent_since()) / 60))::integer as minutes_ago
      from taskledger._recent_outcomes offset 0
    ) as ended
    full join (
      select task_id from taskledger.task_events
      where at >= taskledger._recent_since() and event = 'removed' offset 0
    ) as removal using (task_id)
    group by grouping sets ((tool, outcome), (minutes_ago))
    having count(outcome) > 0`);
  return {
    outcomes: rows.filter((row) => row.minutesAgo === null),
    minutes: rows.filter((row) => row.minutesAgo !== null),
  };
}
