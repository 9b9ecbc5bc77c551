// The `tasks` table, through the application's own Drizzle database. A store reaches only the rows
// of its own kind: the server in front of it may have no authentication.

import { and, type Column, desc, eq, lt, not, type SQL, sql } from "drizzle-orm";
import { alias } from "drizzle-orm/pg-core";
import { asActor } from "../db/actor.js";
import { tasks } from "../db/schema/tasks.js";
import type { RunStatement } from "../db/through-drizzle.js";
import { taskNotFound } from "../errors.js";
import { statusChange } from "../task/change.js";
import { isTaskId } from "../task/id.js";
import { taskColumns } from "../task/read.js";
import type { StatusChange, Task } from "../task/task.js";

/**
 * The history's actor for a change made through a store, and the tool name of a task without one.
 */
export const STORE = "task-store";

export interface TaskRow extends Task {
  arguments: unknown;
  storedTtlMs: number | null;
}

/** With an owner, only that owner's task. */
interface Target {
  kind: SQL;
  id: string;
  owner?: string;
}

// `taskColumns` reads a row of this name.
const t = alias(tasks, "t");

/**
 * An adapter's rows have no deadline, and their TTL counts from creation. Expired ones match too,
 * so that the store can evict them.
 */
export const ADAPTER_ROWS: SQL = sql`taskledger._is_adapter_row(t)`;

/** The extension store's rows are submitted, and so have the ledger's deadline and TTL. */
export const EXTENSION_ROWS: SQL = sql`(t.tool = ${STORE} and not ${ADAPTER_ROWS}
  and (t.expires_at is null or t.expires_at > now()))`;

function matching({ kind, id, owner }: Partial<Target>): SQL | undefined {
  return and(
    kind,
    id === undefined ? undefined : eq(t.id, id),
    owner === undefined ? undefined : eq(t.owner, owner),
  );
}

/** As text, since a connection may be set up to rename the keys of JSON that it parses. */
const parsed = (payload: Column | null) => sql`${payload}::text`.mapWith(JSON.parse);

/** Newest first. A limited read is a page of a list, and leaves the payloads out. */
export async function readRows(
  run: RunStatement,
  {
    beforeId,
    limit,
    ...target
  }: Omit<Target, "id"> & { id?: string; beforeId?: string; limit?: number },
): Promise<TaskRow[]> {
  const whole = limit === undefined;
  const rows = await run((db) => {
    const query = db
      .select({
        id: t.id,
        owner: t.owner,
        tool: t.tool,
        status: t.status,
        statusMessage: t.statusMessage,
        isError: t.isError,
        progress: t.progress,
        total: t.total,
        attempt: t.attempt,
        pollIntervalMs: t.pollIntervalMs,
        createdAt: t.createdAt,
        updatedAt: t.updatedAt,
        storedTtlMs: t.ttlMs,
        ttlMs: sql`(select ttl_ms from (select ${sql.raw(taskColumns(false))}) shown)`.mapWith(
          Number,
        ),
        arguments: parsed(whole ? t.arguments : null),
        result: parsed(whole ? t.result : null),
        error: parsed(t.error),
      })
      .from(t)
      .where(
        and(
          matching(target),
          beforeId === undefined ? undefined : lt(t.id, beforeId),
          not(t.expired),
        ),
      )
      .orderBy(desc(t.id));
    return whole ? query : query.limit(limit);
  });
  // Neither store can put a question to a client.
  return rows.map((row) => ({ ...row, questions: [] }));
}

export async function readRow(run: RunStatement, target: Target): Promise<TaskRow | undefined> {
  return isTaskId(target.id) ? (await readRows(run, target))[0] : undefined;
}

/** Returns false when the id is taken. */
export async function insertRow(
  run: RunStatement,
  row: typeof tasks.$inferInsert,
): Promise<boolean> {
  const inserted = await run((db) =>
    db
      .insert(tasks)
      .values({ ...row, queuedAt: null, waitingFor: "outside" })
      .onConflictDoNothing({ target: tasks.id })
      .returning({ id: tasks.id }),
  );
  return inserted.length > 0;
}

/** Returns false when the task had already finished. The SQL functions also notify any waiters. */
export async function changeRow(
  run: RunStatement,
  target: Target,
  change: StatusChange,
): Promise<boolean> {
  if (!isTaskId(target.id)) throw taskNotFound();
  const changed = asActor<boolean>(target.owner ?? STORE, statusChange(change));
  const [row] = await run((db) => db.select({ changed }).from(t).where(matching(target)));
  if (!row) throw taskNotFound();
  return row.changed;
}

export async function deleteRow(run: RunStatement, target: Target): Promise<void> {
  if (!isTaskId(target.id)) return;
  const kind = asActor(target.owner ?? STORE, target.kind);
  await run((db) => {
    const found = db
      .select({ id: t.id })
      .from(t)
      .where(matching({ ...target, kind }));
    return db.delete(tasks).where(eq(tasks.id, found));
  });
}
