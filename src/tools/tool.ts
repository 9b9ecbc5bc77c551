// The internal form of a tool, whichever style it was written in.
import { isDeepStrictEqual } from "node:util";
import type { Tool as Listing } from "@modelcontextprotocol/sdk/types.js";
import { LedgerError, NonRetryableError } from "../errors.js";
import type { Answer } from "../task/question.js";
import { type ToolResult, toToolResult } from "../task/result.js";
import type { Caller, Page, StatusChange, Task } from "../task/task.js";
import type { ElicitRequest, TaskContext, ToolContext } from "./context.js";
import type { Policy } from "./policy.js";
import type { Schema } from "./schema/schema.js";
import { withoutUnsetNulls } from "./unset-nulls.js";

/** Returned by `run` when someone else will finish the task. */
export const HANDED_OFF = Symbol("handed off");

/** One owner's tasks, for a tool that keeps its records up to date itself. */
export interface ExternalRecords {
  create(options: { ttlMs?: number; pollIntervalMs?: number }): Promise<Task>;
  get(id: string): Promise<Task | undefined>;
  list(cursor?: string): Promise<Page<Task>>;
  /** Returns false when the task had already finished. */
  update(id: string, change: StatusChange): Promise<boolean>;
}

/** How a tool starts its work, and reports on it, with no worker. */
export interface ExternalWork {
  /** Returns the id of the task that it created. */
  start(args: unknown, caller: Caller, records: ExternalRecords): Promise<string>;
  status(
    id: string,
    args: unknown,
    caller: Caller,
    records: ExternalRecords,
  ): Promise<StatusChange>;
  result(id: string, args: unknown, caller: Caller, records: ExternalRecords): Promise<unknown>;
}

export interface ToolBase {
  name: string;
  /** For another server's tool, its name there. */
  nameAtServer?: string;
  /** As `tools/list` shows it, built once. */
  listing: Listing;
  input: Schema;
  output?: Schema;
  requiredScopes: string[];
  /** Clients can neither see it nor call it. */
  unlisted?: boolean;
  /** The other MCP server that it belongs to, and its name there. */
  origin?: { server: string; serverTool: string };
}

/** Answered in the request that calls it. */
export interface InlineTool extends ToolBase {
  kind: "inline";
  taskSupport: "forbidden";
  call(args: unknown, context: InlineContext): unknown;
}

export interface InlineContext extends ToolContext {
  /** The link to the owner's page of a task, where that is served. */
  pageOf?(taskId: string): string;
  /** The request's idempotency key, if it has one. */
  readonly idempotencyKey: string | undefined;
}

export interface TaskToolBase extends ToolBase {
  taskSupport: "optional" | "required";
  policy: Policy;
  /** A plain call joins the task of an equal one that ended without its result. */
  joinsRepeats: boolean;
}

/** Its tasks wait in the queue, and a worker runs them. */
export interface QueuedTool extends TaskToolBase {
  kind: "queued";
  timeoutMs?: number;
  messages?: Schema;
  /** Configures the `tx` of its transactions. */
  drizzle?: { schema?: Record<string, unknown>; casing?: "snake_case" | "camelCase" };
  /** Its steps depend on another server, so a replay may skip stored ones without diverging. */
  findsItsOwnPlace?: true;
  /** It is unsafe to repeat, so it is aborted only once its lease is known to be lost. */
  outlastsOutages?: boolean;
  /** Whether a stopping worker must keep the run that has this `ctx.signal`, past its grace period. */
  mustFinish?(signal: AbortSignal): boolean;
  askFirst?(args: unknown, answers: Record<string, Answer>): Questions | Promise<Questions>;
  /** One attempt at a task. */
  run(args: unknown, context: TaskContext): unknown;
}

/** Its work is done elsewhere, and taskledger keeps the record. */
export interface ExternalTool extends TaskToolBase {
  kind: "external";
  work: ExternalWork;
}

export type TaskTool = QueuedTool | ExternalTool;
export type Tool = InlineTool | TaskTool;

export type Questions = Record<string, ElicitRequest>;

/** A map by name, or a `Catalog`. */
export interface Tools {
  get(name: string): Tool | undefined;
  keys(): Iterable<string>;
  values(): Iterable<Tool>;
}

export async function parseArguments(tool: Tool, args: unknown): Promise<unknown> {
  let parsed = await tool.input.parse(args);
  if (parsed.issues !== undefined) {
    const unset = withoutUnsetNulls(args, tool.input.json);
    if (!isDeepStrictEqual(unset, args)) parsed = await tool.input.parse(unset);
  }
  if (parsed.issues === undefined) return parsed.value;
  throw new LedgerError("invalid", `Invalid arguments for ${tool.name}: ${parsed.issues}`);
}

/** What a tool returned, as a result that fits its `output`. */
export async function checkResult(tool: Tool, returned: unknown): Promise<ToolResult> {
  const result = toToolResult(returned);
  const { name, output } = tool;
  if (!output) return result;
  if (result.structuredContent === undefined) {
    if (result.isError) return result;
    throw new NonRetryableError(
      `${name} has an output schema but returned no structured content. Return json(value).`,
    );
  }
  const sent = asSent(result.structuredContent);
  if (result.isError) return output.clientIssues(sent) ? withDataAsText(result) : result;

  const mismatch = (issues: string) =>
    new NonRetryableError(`The result of ${name} does not match its output schema: ${issues}`);
  const parsed = await output.parse(sent);
  if (parsed.issues !== undefined) throw mismatch(parsed.issues);
  const issues = output.clientIssues(sent);
  if (issues === undefined) return result;
  // The value passed only by conversion (a number in z.coerce.date()), so send the converted one.
  const structuredContent = asSent(parsed.value);
  if (output.clientIssues(structuredContent)) throw mismatch(issues);
  return { ...result, structuredContent };
}

/** As the client will see it: a Date has become a string by then. */
function asSent(value: unknown): Record<string, unknown> {
  return JSON.parse(JSON.stringify(value));
}

/**
 * Moves an error's structured content into text. SDK 1 would validate it, and report the mismatch
 * in place of the error.
 */
function withDataAsText({ structuredContent, ...result }: ToolResult): ToolResult {
  const data = JSON.stringify(structuredContent);
  if (result.content.some((block) => block.type === "text" && block.text === data)) return result;
  return { ...result, content: [...result.content, { type: "text", text: data }] };
}

export function missingScopes(
  { requiredScopes }: { requiredScopes?: string[] | null },
  { scopes }: Pick<Caller, "scopes">,
): string[] {
  return (requiredScopes ?? []).filter((scope) => !scopes.includes(scope));
}

/** What `tools/list` shows to this caller. */
export function toolsFor(tools: Tools, caller: Caller): Tool[] {
  return [...tools.values()].filter(
    (tool) => !tool.unlisted && missingScopes(tool, caller).length === 0,
  );
}
