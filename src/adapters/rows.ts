// The `tasks` table, through the application's own Drizzle database. An adapter's rows have no
// deadline, and their TTL counts from creation. The ledger's tasks show too, with their own clocks.

import { and, type Column, desc, eq, gt, isNull, lt, not, or, sql } from "drizzle-orm";
import { alias } from "drizzle-orm/pg-core";
import { asActor } from "../db/actor.js";
import { tasks } from "../db/schema/tasks.js";
import type { RunStatement } from "../db/through-drizzle.js";
import { taskNotFound } from "../errors.js";
import { isTarget, statusChange } from "../task/change.js";
import { isTaskId } from "../task/id.js";
import { taskColumns } from "../task/read.js";
import type { StatusChange, Task } from "../task/task.js";

/** The history's name for a change made through a store, and the tool of a task that has none. */
export const STORE = "task-store";

export interface TaskRow extends Task {
  arguments: unknown;
  isAdapterRow: boolean;
  storedTtlMs: number | null;
}

/** With an owner, only that owner's task. */
interface Target {
  id: string;
  owner?: string;
}

// `taskColumns` reads a row of this name.
const t = alias(tasks, "t");
const isAdapterRow = sql<boolean>`taskledger._is_adapter_row(t)`;
const notExpired = or(isNull(t.expiresAt), gt(t.expiresAt, sql`now()`));

/** As text, since a connection may be set up to rename the keys of JSON that it parses. */
const parsed = (payload: Column | null) => sql`${payload}::text`.mapWith(JSON.parse);

/** Newest first. A limited read is a page of a list, and leaves the payloads out. */
export async function readRows(
  run: RunStatement,
  { id, owner, beforeId, limit }: Partial<Target> & { beforeId?: string; limit?: number },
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
        isAdapterRow,
      })
      .from(t)
      .where(
        and(
          id === undefined ? undefined : eq(t.id, id),
          owner === undefined ? undefined : eq(t.owner, owner),
          beforeId === undefined ? undefined : lt(t.id, beforeId),
          not(t.expired),
          // The store must see an adapter's row that is past its TTL, in order to evict it.
          or(isAdapterRow, notExpired),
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

/** Returns false when the task had already finished. The functions also wake those who wait. */
export async function changeRow(
  run: RunStatement,
  { id, owner }: Target,
  change: StatusChange,
): Promise<boolean> {
  if (!isTaskId(id)) throw taskNotFound();
  const changed = asActor<boolean>(owner ?? STORE, statusChange(change));
  const [row] = await run((db) =>
    db.select({ changed }).from(tasks).where(isTarget({ id, owner })),
  );
  if (!row) throw taskNotFound();
  return row.changed;
}

/** Leaves a ledger's task alone. */
export async function deleteRow(run: RunStatement, { id, owner }: Target): Promise<void> {
  if (!isTaskId(id)) return;
  const owned = owner === undefined ? undefined : eq(tasks.owner, owner);
  const ours = asActor(owner ?? STORE, sql`taskledger._is_adapter_row(tasks)`);
  await run((db) => db.delete(tasks).where(and(eq(tasks.id, id), owned, ours)));
}
