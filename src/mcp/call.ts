// tools/call, as far as it is the same on both wires.
import type { ProgressToken } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { Challenge } from "../auth/bearer.js";
import type { NewTask } from "../service/records.js";
import { LedgerError, messageOf, parseInput } from "../task/errors.js";
import { encodePayload } from "../task/payload.js";
import { errorResult, type ToolResult } from "../task/result.js";
import { identifier } from "../task/text.js";
import type { ToolContext } from "../tools/context.js";
import { checkResult, missingScopes, parseArguments, type Tool } from "../tools/tool.js";
import type { Exchange, Service } from "./exchange.js";
import { progressSender } from "./progress.js";
import { awaitResult } from "./receipt.js";

const IDEMPOTENCY_META = "taskledger/idempotencyKey";

export const callParams = z.object({
  name: z.string(),
  // Not z.record, which copies: arguments are stored as they came.
  arguments: z
    .custom<object>(
      (value) => value instanceof Object && !Array.isArray(value),
      "expected an object",
    )
    .nullish(),
  _meta: z
    .object({
      progressToken: z.union([z.string(), z.number()]).optional(),
      [IDEMPOTENCY_META]: z.unknown().optional(),
    })
    .optional(),
});

export const taskParams = z.object({ taskId: z.string() });

export interface Call {
  tool: Tool;
  progressToken: ProgressToken | undefined;
  request: NewTask;
}

/** Finds the tool and checks the caller's scopes. No code of the tool has run by then. */
export function admit(
  service: Service,
  params: z.output<typeof callParams>,
  exchange: Exchange,
): Call {
  const { caller } = exchange;
  const tool = service.tools.get(params.name);
  if (!tool) throw new LedgerError("invalid", `Unknown tool: ${params.name.slice(0, 128)}`);

  const missing = missingScopes(tool, caller);
  if (missing.length > 0) {
    const why = service.auth.required
      ? "which your token does not have"
      : "and authentication is off, so no caller has any. Start the server with --auth required";
    throw Challenge.insufficientScope(
      tool.requiredScopes,
      `${tool.name} needs the scope ${missing.join(" and ")}, ${why}.`,
    );
  }

  const key =
    params._meta?.[IDEMPOTENCY_META] ??
    exchange.request.headers.get("idempotency-key") ??
    undefined;
  const idempotencyKey = key === undefined ? key : parseInput(identifier, key, "idempotency key");
  return {
    tool,
    progressToken: params._meta?.progressToken,
    request: { caller, arguments: params.arguments ?? {}, idempotencyKey },
  };
}

/** A step between checking a call's arguments and making its task. It may answer in its place. */
export type Prelude = (args: unknown) => Promise<object | undefined>;

/** A call whose client expects a tool result, not a task. */
export async function callPlainly(
  service: Service,
  call: Call,
  exchange: Exchange,
  prelude?: Prelude,
): Promise<object> {
  let args: unknown;
  try {
    args = await parseArguments(call.tool, call.request.arguments);
  } catch (error) {
    // As a result, which the model reads and can act on.
    return errorResult(messageOf(error));
  }
  if (call.tool.call) return callInline(service, call, args, exchange);

  const early = await prelude?.(args);
  if (early) return early;
  // Opened first, so that a call refused for its stream makes no task.
  const stream = exchange.stream();
  const task = await service.tasks.start(call.tool, args, call.request);
  const report = progressSender(() => stream, call.progressToken);
  const { builtinTools, callWait } = service.settings;
  return awaitResult(service.tasks, task, exchange.caller, {
    signal: stream.signal,
    // With no task_wait to come back to, a receipt would be a dead end.
    waitMs: builtinTools ? callWait : undefined,
    onChange: (changed) => report({ ...changed, message: changed.statusMessage }),
    hasOutputSchema: call.tool.output !== undefined,
  });
}

async function callInline(
  service: Service,
  call: Call,
  args: unknown,
  exchange: Exchange,
): Promise<ToolResult> {
  const { tool } = call;
  // A tool that waits is one more open stream: counted, kept alive and ended by a revocation.
  const stream = tool.waits ? exchange.stream() : undefined;
  const report = progressSender(exchange.stream, call.progressToken);
  let running = true;
  const context: ToolContext = {
    auth: { ...exchange.caller, scopes: [...exchange.caller.scopes] },
    get signal() {
      return stream?.signal ?? exchange.request.signal;
    },
    progress: async (progress) => (running ? report(progress) : undefined),
  };
  try {
    const result = await checkResult(tool, await tool.call?.(args, context));
    encodePayload(result, "The result", service.settings.maxResultSize);
    return result;
  } catch (error) {
    if (!(error instanceof LedgerError))
      service.log.warn({ tool: tool.name, err: error }, "a tool failed");
    return errorResult(messageOf(error));
  } finally {
    running = false;
  }
}
