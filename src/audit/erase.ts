// Each batch is a transaction, and the remaining work is found from the data alone. So after an
// interrupted erasure the history still verifies, and a second run finishes it.
import { setTimeout as delay } from "node:timers/promises";
import { and, type SQL, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import { tasks } from "../db/schema/index.js";
import { LedgerError } from "../errors.js";
import { arrayOf } from "./events.js";

export interface Erased {
  tasks: number;
  events: number;
}

export const TASK_BATCH = 200;

// Long enough for an undo that needs no retry.
const UNDO_WAIT_MS = 10_000;

/**
 * Waits for the open undos that match `undos`, and throws if one has failed or takes too long.
 * Erasing such an undo, or its task, would leave its steps' effects in place.
 */
export async function awaitUndos(db: Database, undos: SQL | undefined): Promise<void> {
  const open = build
    .select({ id: tasks.id, undoOf: tasks.undoOf, finishedAt: tasks.finishedAt })
    .from(tasks)
    .where(and(sql`taskledger._is_open_undo(tasks)`, undos))
    .limit(1);
  const until = performance.now() + UNDO_WAIT_MS;
  for (;;) {
    const [undo] = await db.run(open);
    if (!undo) return;
    if (undo.finishedAt) {
      throw new LedgerError(
        "conflict",
        `No task was erased, since the undo of the task ${undo.undoOf} has failed, and its steps still have their effects. Retry the task ${undo.id}, or give it up with proceed.`,
      );
    }
    if (performance.now() > until) {
      throw new LedgerError(
        "conflict",
        `No task was erased, since the task ${undo.undoOf} is being undone, and its undo needs its data. Erase again once the task ${undo.id} has ended.`,
      );
    }
    await delay(100);
  }
}

/** Undos, and the children that they wait for, are not cancelled. */
export async function cancelTasks(query: Query, ids: string[]): Promise<void> {
  await query(
    `select taskledger.cancel(id) from (
      select id from taskledger.tasks t where id = any ($1::text::uuid[]) and finished_at is null
        and undo_of is null and (root_id is null or not exists (
          select from taskledger.tasks r where r.id = t.root_id and r.undo_of is not null))
      order by id for no key update
    ) as unfinished`,
    [arrayOf(ids)],
  );
}

/** Adds what it removes to `total`. With no ids, it only checks that the role may erase. */
export async function eraseTasks(query: Query, ids: string[], total: Erased): Promise<void> {
  await cancelTasks(query, ids);
  const [erased] = await query<Erased>("select * from taskledger._erase_tasks($1::text::uuid[])", [
    arrayOf(ids),
  ]);
  total.tasks += erased?.tasks ?? 0;
  total.events += erased?.events ?? 0;
}

/**
 * A server's stderr may quote any call. Each process drops its own copy when it sees `erased_at`.
 */
export function eraseStderr(db: Database): Promise<void> {
  return db.transaction(async (query) => {
    // First, since it waits for the processes that are writing their servers' rows.
    await query(`insert into taskledger.ledger (erased_at) values (clock_timestamp())
      on conflict (id) do update set erased_at = clock_timestamp()`);
    await query("update taskledger.servers set stderr = '' where stderr <> ''");
  });
}
