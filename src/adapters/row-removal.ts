import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";

const INTERVAL_MS = 1000;
const BATCH = 1000;

/** Removes the rows of `drizzleTaskAdapter` that are past their TTL and that no read has evicted. */
export function startAdapterRowRemoval(db: Database, log: Log): Periodic {
  return new Periodic(INTERVAL_MS, log, async () => {
    const removed = await db.value<number>(`taskledger._remove_adapter_rows(${BATCH})`);
    return removed === BATCH ? 0 : undefined;
  });
}
