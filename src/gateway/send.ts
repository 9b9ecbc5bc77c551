// Sends one call to a server, and classifies the outcome.
import { setTimeout as delay } from "node:timers/promises";
import {
  isInputRequiredResult,
  ProtocolError,
  RELATED_TASK_META_KEY,
  type RequestOptions,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SERVER_INFO_META_KEY,
} from "@modelcontextprotocol/client";
import type { Tool as Listing } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { messageWithCauses } from "../errors.js";
import type { Answer, Form } from "../task/question.js";
import type { ToolResult } from "../task/result.js";
import type { Progress } from "../tools/context.js";
import { LONGEST_TIMER_MS } from "../units.js";
import { anyResult, type Connection } from "./connection.js";
import { type Call, enclosingCall } from "./question-router.js";
import { UnsentError } from "./transports/unsent.js";

export type Reply =
  | { kind: "result"; result: ToolResult }
  /** A 2026 server wants the call again, with answers. */
  | { kind: "asks"; forms: Record<string, Form>; requestState?: string }
  /** The server answered with an error. */
  | { kind: "refused"; cause: string }
  | { kind: "unsent"; cause: string }
  | { kind: "unanswered"; cause: string };

export interface Outgoing {
  connection: Connection;
  call: Call;
  listing: Listing;
  params: { arguments: unknown; inputResponses?: Record<string, Answer>; requestState?: string };
  signal: AbortSignal;
  progress(report: Progress): void;
}

const POLL_MS = 1000;
const createdTask = z.object({ task: z.object({ taskId: z.string() }) });
const taskStatus = z.object({ statusMessage: z.string().optional() });

export async function send(outgoing: Outgoing): Promise<Reply> {
  const { connection, call } = outgoing;
  const reply = await enclosingCall
    .run(call, () => callServer(outgoing))
    .catch((error: unknown) => explain(error, outgoing));
  if (reply.kind === "result") call.end(reply.result.isError ? "badly" : "well");
  else call.end(reply.kind === "unanswered" && !connection.is2026 ? "unanswered" : "badly");
  return reply;
}

async function callServer(outgoing: Outgoing): Promise<Reply> {
  const { connection, listing, signal, progress } = outgoing;
  const params = { name: listing.name, ...outgoing.params };
  const options = { signal, onprogress: progress, timeout: LONGEST_TIMER_MS };
  if (!connection.is2026) {
    if (listing.execution?.taskSupport === "required")
      return runTask2025(outgoing, params, options);
    return resultOf(
      await connection.client.request({ method: "tools/call", params }, anyResult, options),
    );
  }
  const outcome = await connection.tasks.callTool(params as never, {
    ...options,
    allowInputRequired: true,
    // The SDK builds headers from the input schema. Checking the output is left to our caller.
    toolDefinition: { ...listing, outputSchema: undefined } as never,
  });
  if (outcome.kind === "task") return followTask2026(outgoing, outcome.task.taskId);
  if (!isInputRequiredResult(outcome.result)) return resultOf(outcome.result);
  const { inputRequests, requestState } = outcome.result;
  return { kind: "asks", forms: formsOf(inputRequests), requestState };
}

async function runTask2025(
  { connection: { client, serverTasks }, call, progress }: Outgoing,
  params: object,
  options: RequestOptions,
): Promise<Reply> {
  const created = await client.request(
    { method: "tools/call", params: { ...params, task: {} } },
    createdTask,
    options,
  );
  const { taskId } = created.task;
  const about = (method: string) => ({ method, params: { taskId } });
  serverTasks.set(taskId, call);
  const polling = setInterval(() => {
    client.request(about("tasks/get"), taskStatus).then(
      ({ statusMessage }) => statusMessage && progress({ message: statusMessage }),
      () => {},
    );
  }, POLL_MS);
  try {
    return resultOf(await client.request(about("tasks/result"), anyResult, options));
  } catch (error) {
    client.request(about("tasks/cancel"), anyResult).catch(() => {});
    return afterStart(error);
  } finally {
    clearInterval(polling);
    serverTasks.delete(taskId);
  }
}

async function followTask2026(outgoing: Outgoing, taskId: string): Promise<Reply> {
  const { connection, call, signal, progress } = outgoing;
  const answered = new Set<string>();
  try {
    for (let waitMs = 20; ; waitMs = Math.min(2 * waitMs, POLL_MS)) {
      const task = await connection.tasks.get(taskId, { signal });
      if (task.status === "completed") return resultOf(task.result);
      if (task.status === "failed") return { kind: "refused", cause: task.error.message };
      if (task.status === "cancelled") return { kind: "refused", cause: "It cancelled the call" };
      if (task.status === "working" && task.statusMessage)
        progress({ message: task.statusMessage });
      const forms = task.status === "input_required" ? formsOf(task.inputRequests) : {};
      for (const [key, form] of Object.entries(forms)) {
        if (answered.has(key)) continue;
        answered.add(key);
        const answer = await connection.questions.route(form, signal, call);
        await connection.tasks.update(taskId, { [key]: answer as never }, { signal });
      }
      await delay(waitMs, undefined, { signal });
    }
  } catch (error) {
    connection.tasks.cancel(taskId).catch(() => {});
    return afterStart(error);
  }
}

/** The server has accepted the call, so a later failure must not count as "unsent". */
function afterStart(error: unknown): Reply {
  return { kind: "unanswered", cause: messageWithCauses(error) };
}

function formsOf(requests: Record<string, unknown> = {}): Record<string, Form> {
  return Object.fromEntries(
    Object.entries(requests).map(([key, request]) => {
      const { method, params } = request as { method: string; params?: Form };
      if (method === "elicitation/create" && params?.requestedSchema) return [key, params];
      throw new ProtocolError(0, `It asks for ${method} with no form, which is not passed through`);
    }),
  );
}

/**
 * Strips the fields that describe our connection to the server, which mean nothing to our client.
 */
export function withoutEnvelope(given: object): Record<string, unknown> {
  const { resultType: _, _meta, ...rest } = given as { resultType?: string; _meta?: object };
  const meta = Object.entries(_meta ?? {}).filter(
    ([key]) => key !== SERVER_INFO_META_KEY && key !== RELATED_TASK_META_KEY,
  );
  return meta.length > 0 ? { ...rest, _meta: Object.fromEntries(meta) } : rest;
}

function resultOf(given: object): Reply {
  const result: Record<string, unknown> = { content: [], ...withoutEnvelope(given) };
  const data = result.structuredContent;
  // A 2026 server may give any JSON here. 2025 clients take only an object.
  if (!(data instanceof Object) || Array.isArray(data)) delete result.structuredContent;
  return { kind: "result", result: result as ToolResult };
}

async function explain(error: unknown, { connection, signal }: Outgoing): Promise<Reply> {
  const cause = messageWithCauses(error);
  if (signal.aborted) return { kind: "unanswered", cause };
  if (error instanceof UnsentError) {
    connection.lose(connection.ending ?? error);
    return { kind: "unsent", cause };
  }
  if (
    error instanceof SdkHttpError &&
    error.status >= 400 &&
    error.status < 500 &&
    error.status !== 408
  ) {
    // The server did not run it. Send it later after a rate limit, or if the session or token
    // expired.
    const forNow = error.status === 429 || !(await connection.check());
    return { kind: forNow ? "unsent" : "refused", cause: `HTTP ${error.status}: ${cause}` };
  }
  const answered =
    error instanceof ProtocolError ||
    (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult);
  if (answered) return { kind: "refused", cause };
  return { kind: "unanswered", cause: connection.ending?.message ?? cause };
}
