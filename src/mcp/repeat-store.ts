// The statements behind `Repeats`.
import { and, isNotNull, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { plainCalls } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
import type { NotedCall } from "../task/submit.js";

export interface Lookup {
  key: string;
  sentKey: string;
  hasEarlier: boolean;
}

/** Each of `calls` is JSON. */
export function lookUp(db: Database, calls: string[], holder: string): Promise<Lookup[]> {
  return db.query<Lookup>(
    `select key, sent_key, exists (select from taskledger._earlier_calls(key, $2) offset 0) as has_earlier
     from rows from (json_to_recordset($1::text::json)
         as (owner text, tool text, arguments text, normalized text, rest text))
       with ordinality as c (owner, tool, arguments, normalized, rest, n),
       taskledger._unique_key('arguments', arguments) as sent_key,
       taskledger._idempotency_id(owner, tool,
         coalesce(taskledger._unique_key('arguments', normalized), sent_key) || rest) as key
     order by n`,
    [`[${calls.join()}]`, holder],
  );
}

export interface Ended {
  taskId: string;
  request: string | undefined;
  hasLeft: boolean;
}

/**
 * A client's disconnect is noticed late, so such a call is marked as ended at -infinity: an equal
 * call that arrived earlier still counts as a repeat. A row that a repeat has taken over stays
 * open.
 */
export function markEnded(db: Database, ends: Ended[], holder: string): Promise<unknown[]> {
  return db.query(
    `update taskledger.plain_calls c
     set ended_at = case when e.has_left then '-infinity' else now() end, asked_at = null
     from unnest($1::uuid[], $2::text[], $3::boolean[]) as e (task_id, request, has_left)
     where c.task_id = e.task_id and c.holder = $4 and c.request is not distinct from e.request`,
    [
      ends.map(({ taskId }) => taskId),
      ends.map(({ request }) => request ?? null),
      ends.map(({ hasLeft }) => hasLeft),
      holder,
    ],
  );
}

interface Joined {
  joined: string | null;
  turn: number;
  unsure: boolean;
}

/** Neither `joined` nor `unsure` is set if the call should start a task of its own. */
export async function joinCall(
  db: Database,
  { key, holder, request, owner, tool }: NotedCall & Record<"owner" | "tool", string>,
  waitedMs: number,
): Promise<Joined> {
  const [row] = await db.query<Joined>(
    "select * from taskledger._join_call($1, $2, $3, $4, $5, $6)",
    [key, holder, request ?? null, owner, tool, waitedMs],
  );
  return row as Joined;
}

/** Answers the equal calls that have asked whether these are still open. */
export async function confirmOpen(db: Database, taskIds: string[]): Promise<void> {
  const { taskId, askedAt } = plainCalls;
  const asked = build
    .select({ taskId })
    .from(plainCalls)
    .where(and(anyOf(taskId, taskIds), isNotNull(askedAt)))
    .for("update", { skipLocked: true });
  await db.run(
    build
      .update(plainCalls)
      .set({ askedAt: null, seenAt: sql`now()` })
      .where(sql`${taskId} in ${asked}`),
  );
}

export async function resumeCall(
  db: Database,
  taskId: string,
  holder: string,
  turn: number,
): Promise<boolean> {
  const [row] = await db.query<{ resumed: boolean }>(
    "select taskledger._resume_call($1, $2, $3) as resumed",
    [taskId, holder, turn],
  );
  return row?.resumed === true;
}

export function forget(db: Database, taskIds: string[]): Promise<unknown[]> {
  return db.run(build.delete(plainCalls).where(anyOf(plainCalls.taskId, taskIds)));
}
