// The one shape that every way of writing a tool is reduced to.
import type { Tool as Listing } from "@modelcontextprotocol/sdk/types.js";
import type { z } from "zod";
import { describeIssues, LedgerError, NonRetryableError } from "../task/errors.js";
import type { Answer, ElicitRequest } from "../task/question.js";
import { type ToolResult, toToolResult } from "../task/result.js";
import type { Caller, Page, StatusChange, Task } from "../task/task.js";
import type { TaskContext, ToolContext } from "./context.js";

/** Returned by `run` when someone else will finish the task. */
export const HANDED_OFF = Symbol("handed off");

/** What is left unset gets the database's default. */
interface Policy {
  maxAttempts?: number;
  backoffMs?: number;
  deadlineMs?: number;
  ttlMs?: number;
  pollIntervalMs?: number;
  priority?: number;
  concurrency?: number;
}

/** One owner's tasks, for a tool that keeps its records up to date itself. */
export interface OwnRecords {
  create(options: { ttlMs?: number; pollIntervalMs?: number }): Promise<Task>;
  get(id: string): Promise<Task | undefined>;
  list(cursor?: string): Promise<Page<Task>>;
  /** Returns false when the task had already finished. */
  update(id: string, change: StatusChange): Promise<boolean>;
}

/** How a tool starts its work, and reports on it, with no worker. */
export interface OwnWork {
  /** Returns the id of the task that it created. */
  start(args: unknown, caller: Caller, records: OwnRecords): Promise<string>;
  status(id: string, args: unknown, caller: Caller, records: OwnRecords): Promise<StatusChange>;
  result(id: string, args: unknown, caller: Caller, records: OwnRecords): Promise<unknown>;
}

export interface Tool {
  name: string;
  /** As `tools/list` shows it, built once. */
  listing: Listing;
  input: z.ZodType;
  output?: z.ZodType;
  requiredScopes: string[];
  taskSupport: "forbidden" | "optional" | "required";
  policy: Policy;
  timeoutMs?: number;
  askFirst?(args: unknown, answers: Record<string, Answer>): Questions | Promise<Questions>;
  /** Exactly one of `call`, `run` and `ownWork` is set. This one answers inline. */
  call?(args: unknown, context: ToolContext): unknown;
  /** `call` is a long poll. */
  waits?: boolean;
  /** One attempt at a task. */
  run?(args: unknown, context: TaskContext): unknown;
  /** `run` uses steps or waits, or may, so nothing but a worker can run it. */
  needsQueue?: boolean;
  ownWork?: OwnWork;
}

export type Questions = Record<string, ElicitRequest>;

export type Tools = ReadonlyMap<string, Tool>;

export async function parseArguments(tool: Tool, args: unknown): Promise<unknown> {
  const parsed = await tool.input.safeParseAsync(args);
  if (parsed.success) return parsed.data;
  throw new LedgerError(
    "invalid",
    `Invalid arguments for ${tool.name}: ${describeIssues(parsed.error)}`,
  );
}

/** What a tool returned, as a result that fits its `output`. */
export async function checkResult(tool: Tool, returned: unknown): Promise<ToolResult> {
  const result = toToolResult(returned);
  if (!tool.output || result.isError) return result;
  if (result.structuredContent === undefined) {
    throw new NonRetryableError(
      `${tool.name} has an output schema but returned no structured content. Return json(value).`,
    );
  }
  // As the client will see it: a Date has become a string by then.
  const parsed = await tool.output.safeParseAsync(
    JSON.parse(JSON.stringify(result.structuredContent)),
  );
  if (parsed.success) return result;
  throw new NonRetryableError(
    `The result of ${tool.name} does not match its output schema: ${describeIssues(parsed.error)}`,
  );
}

export function missingScopes(tool: Tool, caller: Caller): string[] {
  return tool.requiredScopes.filter((scope) => !caller.scopes.includes(scope));
}
