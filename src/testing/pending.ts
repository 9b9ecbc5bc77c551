// Queries for a test run's pending work. The database holds only this run's tasks.

import { and, eq, isNotNull } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { divergences, taskSteps, tasks } from "../db/schema/index.js";
import type { EntryKey } from "../replay/entry.js";

const LANES = `taskledger._open_lanes(array(select name from taskledger.tools), '{}', 1, false)`;
const msUntil = (time: string) => `date_part('epoch', ${time} - now()) * 1000`;

/** Whether a worker has anything to do at this time. */
export function hasWork(db: Database): Promise<boolean> {
  return db.value(
    `exists (select from taskledger.tasks where worker is not null or wake_at <= now())
     or exists (select from taskledger.follow_ups) or exists (select from taskledger.key_checks)
     or exists (select from taskledger.rate_buckets where release_at <= now())
     or exists (select from ${LANES} where share > 0)`,
  );
}

export function isAnyHeld(db: Database): Promise<boolean> {
  return db.value("exists (select from taskledger.tasks where worker is not null)");
}

export function waitsForEarlierWork(db: Database): Promise<boolean> {
  return db.value("exists (select from taskledger.tasks where waiting_for = 'earlier')");
}

export function hasLiveAttempts(db: Database): Promise<boolean> {
  return db.value("exists (select from taskledger.live_attempts)");
}

/** The time until the next timer, deadline or rate limit is due. Null if all have finished. */
export function msToNextEvent(db: Database): Promise<number | null> {
  return db.value(
    `least(
       (select ${msUntil("min(least(wake_at, deadline_at))")} from taskledger.tasks
         where finished_at is null),
       (select ${msUntil("min(s.wake_at)")} from taskledger.task_steps s
         join taskledger.tasks t on t.id = s.task_id
         where s.state = 'waiting' and t.worker is not null and s.wake_at > now()),
       (select ${msUntil("min(release_at)")} from taskledger.rate_buckets),
       (select min(retry_ms) from ${LANES}))`,
  );
}

/** Whether a task that is running has a wait open. */
export async function waitsBesideStep(db: Database): Promise<boolean> {
  const waits = await db.run(
    build
      .select({ name: taskSteps.name })
      .from(taskSteps)
      .innerJoin(tasks, eq(tasks.id, taskSteps.taskId))
      .where(and(eq(taskSteps.state, "waiting"), isNotNull(tasks.worker)))
      .limit(1),
  );
  return waits.length > 0;
}

/** Why a task has diverged, if any has. */
export async function readDivergence(db: Database): Promise<string | undefined> {
  const [first] = await db.run(build.select({ cause: divergences.cause }).from(divergences));
  return first?.cause;
}

type Ending = Pick<typeof tasks.$inferSelect, "status" | "statusMessage" | "result">;

/** Ignores the task's TTL, since a long `advance` may have passed it. */
export async function readEnding(db: Database, id: string): Promise<Ending> {
  const { status, statusMessage, result } = tasks;
  const [ending] = await db.run(
    build.select({ status, statusMessage, result }).from(tasks).where(eq(tasks.id, id)),
  );
  return ending as Ending;
}

export interface OpenWait {
  taskId: string;
  tool: string;
  /** Null when no step is waiting: the task waits for a retry, a limit or an external finish. */
  kind: EntryKey["kind"] | null;
  name: string | null;
  message: string | null;
  outside: boolean | null;
  ms: number | null;
}

/** Those of the oldest task come first. */
export function readOpenWaits(db: Database): Promise<OpenWait[]> {
  return db.query(
    `select t.id as task_id, t.tool, s.kind, s.name,
       coalesce(s.message, t.status_message) as message,
       t.waiting_for = 'outside' as outside,
       ceil(${msUntil("case when s.kind is null then t.wake_at else s.wake_at end")}) as ms
     from taskledger.tasks t
     left join taskledger.task_steps s on s.task_id = t.id and s.state = 'waiting'
       and coalesce(t.waiting_for, 'sleep') not in ('retry_after', 'outside')
       and (t.waiting_for is not null or t.worker is not null)
     where t.finished_at is null and (s.kind is not null or t.worker is null)
     order by t.depth nulls first, t.id, s.created_at`,
  );
}

/** Describes the waits in a sentence. A task other than `rootId` is named by its tool. */
export function describeWaits(waits: OpenWait[], rootId: string): string {
  const shown = waits.slice(0, 10).map((wait) => {
    const whose = wait.taskId === rootId ? "" : ` in ${wait.tool}`;
    return `${subjectOf(wait)}${whose}${wait.ms === null ? "" : ` (due in ${wait.ms} ms)`}`;
  });
  if (waits.length > shown.length) shown.push(`${waits.length - shown.length} more`);
  return `It is waiting for ${new Intl.ListFormat("en").format(shown)}.`;
}

function subjectOf({ kind, name, message, outside, ms }: OpenWait): string {
  if (kind === null && ms !== null) return `its next attempt, after "${message}"`;
  if (kind === null) return outside ? "someone outside to finish it" : "its turn";
  if (kind === "failure") return `the next try, after "${message}"`;
  if (kind === "question") return `an answer to "${name}"`;
  return `the ${kind} "${name}"`;
}
