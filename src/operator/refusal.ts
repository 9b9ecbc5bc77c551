import type { ContentfulStatusCode } from "hono/utils/http-status";
import { LedgerError, type RefusalKind } from "../errors.js";
import type { Log } from "../log.js";

interface Refusal {
  status: ContentfulStatusCode;
  kind: RefusalKind | "internal";
  message: string;
}

const STATUSES: Record<RefusalKind, ContentfulStatusCode> = {
  invalid: 400,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  limit: 429,
  unavailable: 503,
};

/** Turns an error into a response for routes other than /mcp. Internal errors are only logged. */
export function refusalOf(thrown: unknown, log: Log): Refusal {
  if (thrown instanceof LedgerError)
    return { status: STATUSES[thrown.kind], kind: thrown.kind, message: thrown.message };
  log.error({ err: thrown }, "a request failed");
  return {
    status: 500,
    kind: "internal",
    message: "Internal error. The server's log has the cause.",
  };
}
