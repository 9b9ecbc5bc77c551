import type { Database } from "../db/database.js";
import type { Query } from "../db/driver.js";

/** Removes old history, a batch to a transaction. Returns the number of events removed. */
export async function pruneHistory(db: Database, before: Date, actor: string): Promise<number> {
  let total = 0;
  for (let removed = -1; removed !== 0; total += removed) {
    const [batch] = await changeHistory(db, actor, (query) =>
      query<{ removed: number }>("select taskledger.prune($1::text::timestamptz) as removed", [
        before.toISOString(),
      ]),
    );
    removed = batch?.removed ?? 0;
  }
  return total;
}

/** Runs one batch of a prune or an erasure, in the actor's name. */
export async function changeHistory<Value>(
  db: Database,
  actor: string,
  batch: (query: Query) => Promise<Value>,
): Promise<Value> {
  let value: Value | undefined;
  // A batch may read a whole table, which takes longer than a request is allowed.
  await db.transaction(async (query) => {
    await query("select set_config('taskledger.actor', $1, true)", [actor]);
    value = await batch(query);
  });
  return value as Value;
}
