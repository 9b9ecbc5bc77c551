import type { ErrorHandler } from "hono";
import { Challenge } from "../auth/bearer.js";
import type { Log } from "../log.js";
import { refusalOf } from "../service/refusal.js";
import type { Settings } from "../settings.js";

export function jsonErrors(settings: Settings, log: Log): ErrorHandler {
  return (thrown, c) => {
    const { status, kind, message } = refusalOf(thrown, log);
    const headers = thrown instanceof Challenge ? thrown.headers(c.req.raw, settings) : {};
    return c.json({ error: { kind, message } }, status, headers);
  };
}
