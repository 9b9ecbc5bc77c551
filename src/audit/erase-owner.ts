import type { Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import { cancelTasks, type Erased, eraseTasks, TASK_BATCH } from "./erase.js";
import { arrayOf } from "./events.js";
import { ACTOR_COLUMNS, actorsOf, OWNED_TABLES } from "./personal-data.js";
import { changeHistory } from "./prune.js";

const EVENT_BATCH = 2000;
const FIRST_TASK = "00000000-0000-0000-0000-000000000000";
const AMONG_ACTORS = "in (select json_array_elements_text($2::text::json))";

/** Erases an owner's tasks, and their name wherever else it is kept. */
export async function eraseOwner(db: Database, owner: string, actor: string): Promise<Erased> {
  const total = { tasks: 0, events: 0 };
  const actors = JSON.stringify(actorsOf(owner));

  /** `find` selects the next ids after $1, in order. */
  async function inBatches<Id>(
    find: string,
    [first, ...params]: [Id, ...unknown[]],
    change: (query: Query, ids: Id[]) => Promise<unknown>,
  ): Promise<void> {
    for (let after: Id | undefined = first; after !== undefined; ) {
      after = await changeHistory(db, actor, async (query): Promise<Id | undefined> => {
        const ids = (await query<{ id: Id }>(find, [after, ...params])).map(({ id }) => id);
        if (ids.length > 0) await change(query, ids);
        return ids.at(-1);
      });
    }
  }
  const ownTasks = (condition: string): string =>
    `select id from taskledger.tasks where id > $1 and owner = $2 and ${condition}
    order by id limit ${TASK_BATCH}`;

  await changeHistory(db, actor, (query) => eraseTasks(query, [], total));
  for (const table of OWNED_TABLES)
    await db.query(`delete from taskledger.${table} where owner = $1`, [owner]);
  await inBatches(ownTasks("finished_at is null"), [FIRST_TASK, owner], cancelTasks);
  await inBatches(ownTasks("true"), [FIRST_TASK, owner], (query, ids) =>
    eraseTasks(query, ids, total),
  );
  await eraseRates(db, owner);

  for (const { table, column, taskId } of ACTOR_COLUMNS) {
    await inBatches(
      `select distinct ${taskId} as id from taskledger.${table}
      where ${taskId} > $1 and ${column} ${AMONG_ACTORS} order by 1 limit ${TASK_BATCH}`,
      [FIRST_TASK, actors],
      (query, ids) =>
        query(
          `update taskledger.${table} set ${column} = 'erased'
          where ${taskId} = any ($1::text::uuid[]) and ${column} ${AMONG_ACTORS}`,
          [arrayOf(ids), actors],
        ),
    );
  }

  // Last, since the changes above leave events that quote the name.
  await inBatches(
    `select id from taskledger.task_events
    where id > $1 and (owner = $3 or actor ${AMONG_ACTORS} or case when event = 'edited' then exists (
      select from json_each(detail) as change (name, value),
        lateral (values (value ->> 'from'), (value ->> 'to')) as side (name)
      where change.name = 'owner' and side.name = $3 or side.name ${AMONG_ACTORS}) end)
    order by id limit ${EVENT_BATCH}`,
    [0, actors, owner],
    async (query, ids) => {
      const [erased] = await query<{ events: number }>(
        "select taskledger._erase_events($1::text::bigint[]) as events",
        [arrayOf(ids)],
      );
      total.events += erased?.events ?? 0;
    },
  );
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
