import type { RequestId } from "@modelcontextprotocol/sdk/types.js";
import { LedgerError, type RefusalKind, type TaskError } from "../errors.js";
import type { Log } from "../log.js";
import { INTERNAL_ERROR, INVALID_PARAMS } from "../task/task.js";
import { VERSION } from "../version.js";

export const SERVER_INFO = { name: "taskledger", version: VERSION };

export const INVALID_REQUEST = -32600;

export const TOOLS_CHANGED = { method: "notifications/tools/list_changed" };

export class RpcError extends Error {
  constructor(
    readonly error: TaskError,
    readonly httpStatus = 200,
  ) {
    super(error.message);
  }
}

const CODES: Record<RefusalKind, number> = {
  invalid: INVALID_PARAMS,
  not_found: INVALID_PARAMS,
  conflict: INVALID_PARAMS,
  forbidden: INVALID_REQUEST,
  limit: -32005,
  // Never "not found", which makes clients abandon a task.
  unavailable: INTERNAL_ERROR,
};

/** With a `log`, it also logs the errors whose cause is hidden from the client. */
export function toRpcError(thrown: unknown, log?: Log): TaskError {
  if (thrown instanceof RpcError) return thrown.error;
  if (thrown instanceof LedgerError) return { code: CODES[thrown.kind], message: thrown.message };
  log?.error({ err: thrown }, "an MCP request failed");
  return { code: INTERNAL_ERROR, message: "Internal error. The server's log has the cause." };
}

export function rpcResponse(
  id: RequestId | null,
  body: { result: object } | { error: TaskError },
  status = 200,
  headers?: Record<string, string>,
): Response {
  return new Response(JSON.stringify({ jsonrpc: "2.0", id, ...body }), {
    status,
    headers: { "content-type": "application/json", ...headers },
  });
}

export interface RpcRequest {
  id: RequestId;
  method: string;
  params?: unknown;
}

export function isRequest(body: unknown): body is RpcRequest {
  const { jsonrpc, id, method } = (body ?? {}) as Record<string, unknown>;
  return (
    jsonrpc === "2.0" &&
    typeof method === "string" &&
    (typeof id === "string" || Number.isInteger(id))
  );
}
