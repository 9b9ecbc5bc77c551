// The built verifier, in this process: a command for each of hundreds of checks would take minutes.
import { formatCheckpoint, parseCheckpoint } from "../../dist/audit/checkpoint.js";
import { sealCommitted } from "../../dist/audit/seal.js";
import { verifyHistory } from "../../dist/audit/verify.js";
import { openDatabase } from "../../dist/db/database.js";
import { createLog } from "../../dist/log.js";
import { parseSettings } from "../../dist/settings.js";

export async function openAudit(settings) {
  const db = await openDatabase(parseSettings(settings), createLog("silent"));
  return {
    db,
    checkpoint: async () => formatCheckpoint(await sealCommitted(db)),
    async verify(checkpoint) {
      const [problems, records] = [[], []];
      const counts = await verifyHistory(db, checkpoint && parseCheckpoint(checkpoint), {
        problem: (text) => problems.push(text),
        record: ({ event }) => records.push(event),
        progress() {},
      });
      return { ...counts, problems, records };
    },
    close: () => db.close(),
  };
}
