import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { formatCheckpoint } from "./checkpoint.js";
import { sealRound } from "./seal.js";

// Each seal has a fixed cost of about 700 bytes, which a shorter interval would pay more often.
const INTERVAL_MS = 2000;
const LOG_EVERY_MS = 60_000;

/** Seals the history, and logs a checkpoint now and then. Any number may run at once. */
export function startSealer(db: Database, log: Log): Periodic {
  let logged = { size: 0, at: 0 };
  return new Periodic(INTERVAL_MS, log, async () => {
    const { head, outcome } = await sealRound(db);
    if (head.size !== logged.size && Date.now() - logged.at >= LOG_EVERY_MS) {
      logged = { size: head.size, at: Date.now() };
      log.info({ checkpoint: formatCheckpoint(head) }, "history sealed");
    }
    return outcome === "more" ? 0 : undefined;
  });
}
