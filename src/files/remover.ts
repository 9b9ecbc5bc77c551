import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { removeChunks } from "./store.js";

const INTERVAL_MS = 1000;

/** Removes the chunks of deleted files, a batch at a time. Any number may run at once. */
export function startChunkRemoval(db: Database, log: Log): Periodic {
  return new Periodic(INTERVAL_MS, log, async () => ((await removeChunks(db)) ? 0 : undefined));
}
