import type { ToolAnnotations } from "@modelcontextprotocol/sdk/types.js";
import type { z } from "zod";
import type { Answer } from "../task/question.js";
import type { HandlerResult } from "../task/result.js";
import type { TaskContext, ToolContext } from "./context.js";
import type { Limit } from "./policy.js";
import type { ToolReference } from "./reference.js";
import type { AnySchema, OutputOf } from "./schema/schema.js";
import type { TaskHandler } from "./task-handler.js";
import type { Questions } from "./tool.js";

interface Described<Schema extends AnySchema> {
  name: string;
  title?: string;
  description?: string;
  input?: Schema;
  /** The schema of the result's structured content. */
  output?: AnySchema;
  annotations?: ToolAnnotations;
  _meta?: Record<string, unknown>;
  /** The caller needs all of them. */
  requiredScopes?: string[];
}

interface DescribedTask<Schema extends AnySchema> extends Described<Schema> {
  /** "optional" also serves clients without task support. The default is "required". */
  taskSupport?: "optional" | "required";
  /** How long the task may stay unfinished. The default is 7 days. */
  deadlineMs?: number;
  /** How long clients can read the finished task. The default is 24 hours. */
  ttlMs?: number;
  pollIntervalMs?: number;
}

export interface ToolDefinition<Schema extends AnySchema = AnySchema> extends Described<Schema> {
  handler(args: OutputOf<Schema>, ctx: ToolContext): HandlerResult | Promise<HandlerResult>;
}

export interface TaskDefinition<
  Schema extends AnySchema = AnySchema,
  Output extends AnySchema = AnySchema,
  Messages extends AnySchema = AnySchema,
  Tables extends Record<string, unknown> = Record<string, never>,
> extends DescribedTask<Schema> {
  output?: Output;
  /** The schema of what `ctx.receive` gets. With it, the owner can send messages too. */
  messages?: Messages;
  /** The default is 3 attempts and 1 s, which doubles each time, with jitter. */
  retry?: { maxAttempts?: number; backoffMs?: number };
  /** How long one run of the handler may take. */
  timeoutMs?: number;
  /** Among one owner's queued tasks, the higher starts first. The default is 0. */
  priority?: number;
  /** The most attempts of this tool that run at once, across all workers. */
  concurrency?: number;
  limits?: Limit[];
  /**
   * A start returns the owner's unfinished task with the same arguments, or the same one of them.
   * By default only a repeat of a plain call that got no result does. With `false`, no start does.
   */
  unique?: boolean | { by: `arguments.${string}` };
  /** Configures and types the `tx` of `ctx.transaction`, as the same options of `drizzle()` would. */
  drizzle?: { schema?: Tables; casing?: "snake_case" | "camelCase" };
  /** A task to start when one of these fails. It gets `{ taskId, tool, owner, arguments, message }`. */
  onFailure?: ToolReference;
  /**
   * Questions to ask before the task is created, if the client supports that. It is called again
   * with the answers so far. `ctx.elicit` with the same name returns the answer, or asks if there
   * is none.
   */
  askFirst?(
    args: OutputOf<Schema>,
    answers: Record<string, Answer>,
  ): Questions | Promise<Questions>;
  handler(
    args: OutputOf<Schema>,
    ctx: TaskContext<AnySchema extends Messages ? unknown : OutputOf<Messages>, Tables>,
  ): HandlerResult | Promise<HandlerResult>;
}

/** A task that taskledger only records. The author's own code does the work. */
export interface TaskToolDefinition<TInput extends AnySchema = AnySchema>
  extends DescribedTask<TInput> {
  /** Makes each plain call start a task, also one that repeats a call which had no result. */
  unique?: false;
  taskHandler: TaskHandler<OutputOf<TInput>>;
}

// A global symbol, so that a definition is recognized whichever copy of this package made it.
export const KIND = Symbol.for("taskledger.kind");

type NoInput = z.ZodObject<Record<never, never>>;

/** An ordinary tool, answered inline. */
export function defineTool<Schema extends AnySchema = NoInput>(
  definition: ToolDefinition<Schema>,
): ToolDefinition<Schema> {
  return Object.assign({ [KIND]: "tool" }, definition);
}

/** A tool whose calls become durable tasks. */
export function defineTask<
  Schema extends AnySchema = NoInput,
  Output extends AnySchema = AnySchema,
  Messages extends AnySchema = AnySchema,
  Tables extends Record<string, unknown> = Record<string, never>,
>(
  definition: TaskDefinition<Schema, Output, Messages, Tables>,
): TaskDefinition<Schema, Output, Messages, Tables>;
export function defineTask<Schema extends AnySchema = NoInput>(
  definition: TaskToolDefinition<Schema>,
): TaskToolDefinition<Schema>;
export function defineTask(definition: object): object {
  return { [KIND]: "task", ...definition };
}
