import type { Auth } from "../auth/auth.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import type { Catalog } from "../tools/catalog.js";
import type { TaskRecords } from "./records.js";
import { Repeats } from "./repeats.js";
import type { Service } from "./request.js";
import { Streams } from "./streams.js";
import { Tasks } from "./tasks.js";

export function createService(
  records: TaskRecords,
  tools: Catalog,
  auth: Auth,
  settings: Settings,
  log: Log,
): Service {
  const tasks = new Tasks(records, tools, !auth.anonymous, log);
  return {
    tools,
    tasks,
    auth,
    streams: new Streams(auth, settings.maxOpenStreams, log),
    settings,
    log,
    db: records.db,
    repeats: records.db && new Repeats(records.db, log),
  };
}
