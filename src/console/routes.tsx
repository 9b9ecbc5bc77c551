import { Hono } from "hono";
import type { Auth } from "../auth/auth.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import type { Database } from "../store/database.js";

export interface ConsoleParts {
  db: Database;
  auth: Auth;
  settings: Settings;
  log: Log;
}

export function consoleRoutes(_parts: ConsoleParts): Hono {
  return new Hono();
}
