import { and, eq, gt, isNull, type SQL, sql } from "drizzle-orm";
import type { PgTable } from "drizzle-orm/pg-core";
import { build, type Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import {
  apiKeys,
  connections,
  hooks,
  schedules,
  signalKeys,
  subscriptions,
  taskSteps,
  tasks,
} from "../db/schema/index.js";
import { anyOf, runOn } from "../db/statement.js";
import { eraseStarter } from "../questions/erase-starter.js";
import {
  awaitUndos,
  cancelTasks,
  type Erased,
  eraseStderr,
  eraseTasks,
  TASK_BATCH,
} from "./erase.js";
import { eraseHookTasks } from "./erase-task.js";
import { arrayOf } from "./events.js";
import { changeHistory } from "./prune.js";

// Where a person's name is kept, apart from their own tasks and the history. Tables whose rows are
// deleted with their task by cascade need not be listed.

/** Tables with an `owner` column. Their rows are deleted first, so that they start no more tasks. */
export const OWNED_TABLES = [apiKeys, schedules, subscriptions, hooks, connections];

/** Columns that name who acted on a task, which may be someone else's. Rows are paged by `id`. */
export const ACTOR_COLUMNS = [
  // First, since a delivery copies the name to task_steps.
  {
    table: signalKeys,
    column: signalKeys.sentBy,
    id: signalKeys.key,
    erased: { sentBy: "erased" },
  },
  { table: tasks, column: tasks.createdBy, id: tasks.id, erased: { createdBy: "erased" } },
  {
    table: taskSteps,
    column: taskSteps.settledBy,
    id: taskSteps.taskId,
    erased: { settledBy: "erased" },
  },
];

/** Built-in actors. Erasing an owner who has one of these names must not erase the actor. */
const OWN_ACTORS = [
  "sweeper",
  "library",
  "task-store",
  "cli",
  "sql",
  "callback",
  "connection",
  "onFailure",
  "undo",
  "scheduler",
  "migration",
  "setting",
  "erased",
];

const EVENT_BATCH = 2000;
const FIRST_TASK = "00000000-0000-0000-0000-000000000000";

const EVENTS_NAMING = `
  select id from taskledger.task_events
  where id > $1 and (owner = $3 or actor = any ($2::text[]) or case when event = 'edited' then exists (
    select from json_each(detail) as change (name, value),
      lateral (values (value ->> 'from'), (value ->> 'to')) as side (name)
    where change.name = 'owner' and side.name = $3 or side.name = any ($2::text[])) end)
  order by id limit ${EVENT_BATCH}`;

/** Erases an owner's tasks, and their name wherever else it is kept. */
export async function eraseOwner(db: Database, owner: string, actor: string): Promise<Erased> {
  const total = { tasks: 0, events: 0 };
  const actors = actorsOf(owner);

  /** `find` selects the next ids after the one that it is given, in order. */
  async function inBatches<Id>(
    first: Id,
    find: (query: Query, after: Id) => Promise<{ id: Id }[]>,
    change: (query: Query, ids: Id[]) => Promise<unknown>,
  ): Promise<void> {
    for (let last: Id | undefined = first; last !== undefined; ) {
      const after: Id = last;
      last = await changeHistory(db, actor, async (query) => {
        const ids = (await find(query, after)).map(({ id }) => id);
        if (ids.length > 0) await change(query, ids);
        return ids.at(-1);
      });
    }
  }
  const ownTasks = (condition?: SQL) => (query: Query, after: string) =>
    runOn(
      query,
      build
        .select({ id: tasks.id })
        .from(tasks)
        .where(and(gt(tasks.id, after), eq(tasks.owner, owner), condition))
        .orderBy(tasks.id)
        .limit(TASK_BATCH),
    );

  await changeHistory(db, actor, (query) => eraseTasks(query, [], total));
  for (const table of OWNED_TABLES) await db.run(build.delete(table).where(eq(table.owner, owner)));
  await inBatches(FIRST_TASK, ownTasks(isNull(tasks.finishedAt)), cancelTasks);
  await awaitUndos(db, eq(tasks.owner, owner));
  await inBatches(FIRST_TASK, ownTasks(), (query, ids) => eraseTasks(query, ids, total));
  await eraseRates(db, owner);
  await eraseStarter(db, owner);

  for (const { table, column, id, erased } of ACTOR_COLUMNS) {
    const named = anyOf(column, actors);
    await inBatches(
      id === signalKeys.key ? "" : FIRST_TASK,
      (query, after) =>
        runOn(
          query,
          build
            .selectDistinct({ id: sql<string>`${id}`.as("id") })
            .from(table)
            .where(and(gt(id, after), named))
            .orderBy(id)
            .limit(TASK_BATCH),
        ),
      (query, ids) =>
        runOn(
          query,
          build
            .update<PgTable>(table)
            .set(erased)
            .where(and(anyOf(id, ids), named)),
        ),
    );
  }

  // Last, since the changes above leave events that quote the name.
  await inBatches(
    0,
    (query, after) => query(EVENTS_NAMING, [after, actors, owner]),
    async (query, ids) => {
      const [erased] = await query<{ events: number }>(
        "select taskledger._erase_events($1::text::bigint[]) as events",
        [arrayOf(ids)],
      );
      total.events += erased?.events ?? 0;
    },
  );
  await eraseHookTasks(db, actor, total);
  await eraseStderr(db);
  return total;
}

/** A bucket's id is a hash with no salt, against which a guess at the name could be tested. */
async function eraseRates(db: Database, owner: string): Promise<void> {
  await db.query(
    `delete from taskledger.rate_buckets where id in (
      select taskledger._bucket(l.id, $1) from taskledger.tools t,
        jsonb_to_recordset(taskledger._limits_of(t)) as l (id text))`,
    [owner],
  );
}

/** The names under which an owner acts. */
function actorsOf(owner: string): string[] {
  return [`operator:${owner}`, `library:${owner}`, ...(OWN_ACTORS.includes(owner) ? [] : [owner])];
}
