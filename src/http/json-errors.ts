import type { ErrorHandler } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { Challenge } from "../auth/bearer.js";
import type { Log } from "../log.js";
import { RpcError } from "../mcp/rpc.js";
import { refusalOf } from "../operator/refusal.js";
import type { Settings } from "../settings.js";

export function jsonErrors(settings: Settings, log: Log): ErrorHandler {
  return (thrown, c) => {
    if (thrown instanceof RpcError) {
      const error = { kind: "invalid", message: thrown.message };
      return c.json({ error }, thrown.httpStatus as ContentfulStatusCode);
    }
    const { status, ...error } = refusalOf(thrown, log);
    return thrown instanceof Challenge
      ? c.json({ error }, thrown.status, thrown.headers(c.req.raw, settings))
      : c.json({ error }, status);
  };
}
