// Naming a tool, by its definition or its name, and the types that follow from a definition.
import { z } from "zod";
import type { ToolResult } from "../task/result.js";
import { identifier } from "../text.js";
import type { AnySchema, InputOf } from "./schema/schema.js";

/** A task's definition, an xmcp-style module, or a tool's name. */
export type ToolReference = string | { name: string } | { metadata: { name: string } };

export function nameOfTool(tool: unknown): string | undefined {
  const { name, metadata } = Object(tool) as { name?: unknown; metadata?: { name?: unknown } };
  const given = typeof tool === "object" ? (metadata?.name ?? name) : tool;
  return identifier.safeParse(given).data;
}

export const toolReference = z
  .custom<ToolReference>(
    (given) => nameOfTool(given) !== undefined,
    "expected a task's definition or name",
  )
  .transform(nameOfTool);

/** The arguments of a task that is named by its definition. By name, they are any object. */
export type ArgumentsOf<Tool> = Tool extends { name: string; input?: infer Schema }
  ? InputOf<Schema>
  : object;

/** A parameter list: the arguments, which are optional if no field is required, and then `Rest`. */
export type Given<Tool, Rest extends unknown[] = []> =
  Record<never, never> extends ArgumentsOf<Tool>
    ? [args?: ArgumentsOf<Tool>, ...Rest]
    : [args: ArgumentsOf<Tool>, ...Rest];

/** The result of a task that is named by its definition. */
export type ResultOf<Tool> = Tool extends { name: string; output?: infer Output }
  ? AnySchema extends Output
    ? ToolResult
    : Pick<ToolResult, "content" | "isError" | "_meta"> & { structuredContent: InputOf<Output> }
  : ToolResult;
