import type { ErrorHandler } from "hono";
import { Challenge } from "../auth/bearer.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { refusalOf } from "./refusal.js";

export function jsonErrors(settings: Settings, log: Log): ErrorHandler {
  return (thrown, c) => {
    const { status, kind, message } = refusalOf(thrown, log);
    const headers = thrown instanceof Challenge ? thrown.headers(c.req.raw, settings) : {};
    return c.json({ error: { kind, message } }, status, headers);
  };
}
