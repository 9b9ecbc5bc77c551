import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { stringifyExact } from "../exact-json.js";

/** `c.json` for what holds a task's payloads, whose numbers are sent as they are stored. */
export function sendExact(
  c: Context,
  value: unknown,
  status: ContentfulStatusCode = 200,
): Response {
  return c.body(stringifyExact(value), status, { "content-type": "application/json" });
}
