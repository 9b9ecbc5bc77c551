// Each batch is a transaction, and the remaining work is found from the data alone. So after an
// interrupted erasure the history still verifies, and a second run finishes it.
import type { Query } from "../db/driver.js";
import { arrayOf } from "./events.js";

export interface Erased {
  tasks: number;
  events: number;
}

export const TASK_BATCH = 200;

export async function cancelTasks(query: Query, ids: string[]): Promise<void> {
  await query(
    `select taskledger.cancel(id) from (
      select id from taskledger.tasks where id = any ($1::text::uuid[]) and finished_at is null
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
