import { eq, exists, or, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import { taskEvents, tasks } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
import { LedgerError } from "../errors.js";
import { isTaskId } from "../task/id.js";
import {
  awaitUndos,
  cancelTasks,
  type Erased,
  eraseStderr,
  eraseTasks,
  TASK_BATCH,
} from "./erase.js";
import { arrayOf } from "./events.js";
import { changeHistory } from "./prune.js";
import { readFamily, readHolders, readHookTasks } from "./relatives.js";

/** Erases a task, the tasks that share its data (children, tries, undos, alerts, hooks' tasks), and copies. */
export async function eraseTask(db: Database, id: string, actor: string): Promise<Erased> {
  const task = build.select({ id: tasks.id }).from(tasks).where(eq(tasks.id, id));
  const history = build
    .select({ id: taskEvents.id })
    .from(taskEvents)
    .where(eq(taskEvents.taskId, id));
  const known =
    isTaskId(id) && (await db.value(sql<boolean>`${exists(task)} or ${exists(history)}`));
  if (!known) throw new LedgerError("not_found", "There is no task with this id, and no history.");

  const total = { tasks: 0, events: 0 };
  await eraseFamily(db, [id], actor, total);
  await eraseHookTasks(db, actor, total);
  return total;
}

/** Call it last, since a hook may start a task for an event until that event is erased. */
export async function eraseHookTasks(db: Database, actor: string, total: Erased): Promise<void> {
  const ids = await changeHistory(db, actor, readHookTasks);
  if (ids.length > 0) await eraseFamily(db, ids, actor, total);
}

async function eraseFamily(
  db: Database,
  roots: string[],
  actor: string,
  total: Erased,
): Promise<void> {
  const inBatches = async (
    ids: string[],
    change: (query: Query, ids: string[]) => Promise<void>,
  ) => {
    for (let start = 0; start < ids.length; start += TASK_BATCH)
      await changeHistory(db, actor, (query) =>
        change(query, ids.slice(start, start + TASK_BATCH)),
      );
  };
  await changeHistory(db, actor, (query) => eraseTasks(query, [], total));

  // Repeat until all have finished, since an unfinished task can start others.
  for (;;) {
    const family = await changeHistory(db, actor, (query) => readFamily(query, roots));
    const unfinished = family.filter((task) => task.unfinished).map((task) => task.id);
    await inBatches(unfinished, cancelTasks);
    // An ancestor's undo needs this task's result.
    const ancestors = sql`(select above.id
      from unnest(${arrayOf(roots)}::text::uuid[]) as root, taskledger._awaiting(root) as above)`;
    const ofAncestor = sql`${tasks.undoOf} in ${ancestors}`;
    const isParent = sql`${tasks.id} in ${ancestors}`;
    await awaitUndos(
      db,
      or(
        anyOf(
          tasks.id,
          family.map((task) => task.id),
        ),
        ofAncestor,
        isParent,
      ),
    );
    if (unfinished.length > 0) continue;
    // In reverse, so that a second run can still find what an interrupted one left.
    const ids = family.map((task) => task.id).reverse();
    await eraseCopies(db, ids, actor, total);
    await inBatches(ids, (query, batch) => eraseTasks(query, batch, total));
    await eraseStderr(db);
    return;
  }
}

/** Erases the copies of these tasks' results, errors and questions that other tasks hold. */
async function eraseCopies(
  db: Database,
  ids: string[],
  actor: string,
  total: Erased,
): Promise<void> {
  const holders = await changeHistory(db, actor, (query) => readHolders(query, ids));
  if (holders.length === 0) return;
  const params = [arrayOf(ids), arrayOf(holders)];
  const phrases = "(select taskledger._phrases_of($1::text::uuid[]))";

  // An ancestor's onFailure task has the error as an argument, so that whole task is erased.
  const alerts = await changeHistory(db, actor, (query) =>
    query<{ id: string }>(
      `select id from taskledger.tasks
      where alert_for = any ($2::text::uuid[]) and parent_id is null and id <> all ($1::text::uuid[])
        and taskledger._quotes(taskledger.readable(arguments) ->> 'message', ${phrases})`,
      params,
    ),
  );
  for (const alert of alerts) {
    const erased = await eraseTask(db, alert.id, actor);
    total.tasks += erased.tasks;
    total.events += erased.events;
  }

  const [erased] = await changeHistory(db, actor, (query) =>
    query<{ events: number }>(
      `select taskledger._erase_copies($1::text::uuid[], $2::text::uuid[], ${phrases}) as events`,
      params,
    ),
  );
  total.events += erased?.events ?? 0;
}
