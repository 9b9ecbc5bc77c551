import { type CallToolResult, CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { describeIssues, NonRetryableError } from "../errors.js";

export type ToolResult = CallToolResult;

/** What a handler may return. Nothing at all is an empty result. */
// biome-ignore lint/suspicious/noConfusingVoidType: a handler without a return statement gives void
export type HandlerResult = ToolResult | string | number | void;

/** A result of one text block. */
export function text(value: string | number): ToolResult {
  return { content: [{ type: "text", text: String(value) }] };
}

/** A result holding `value` as JSON text and, if it is an object, as structured content too. */
export function json(value: unknown): ToolResult {
  const result = text(JSON.stringify(value) ?? "null");
  if (typeof value !== "object" || value === null || Array.isArray(value)) return result;
  return { ...result, structuredContent: value as Record<string, unknown> };
}

export function errorResult(message: string): ToolResult {
  return { ...text(message), isError: true };
}

export function toToolResult(value: unknown): ToolResult {
  if (typeof value === "string" || typeof value === "number") return text(value);
  if (value === undefined) return { content: [] };

  const { content, structuredContent } = (value ?? {}) as Partial<ToolResult>;
  if (content === undefined && structuredContent === undefined) {
    throw new NonRetryableError(
      "The tool returned something other than a tool result, a string or a number. Wrap data in json().",
    );
  }
  const parsed = CallToolResultSchema.safeParse(value);
  if (!parsed.success) {
    throw new NonRetryableError(
      `The tool returned an invalid result: ${describeIssues(parsed.error)}`,
    );
  }
  // Not the parsed copy, whose keys would be in the schema's order.
  const result = value as ToolResult;
  return content === undefined ? { ...json(structuredContent), ...result } : result;
}

/** The cause given by an error result, for clients that never fetch a failed task's result. */
export function errorTextOf(result: ToolResult): string {
  return (
    result.content.find((block) => block.type === "text")?.text || "The tool reported an error"
  );
}

/** A result as a person reads it. */
export function resultText({ content = [] }: ToolResult): string {
  return content
    .map((part) => {
      if (part.type === "text") return part.text;
      return part.type === "resource_link" ? `[${part.type}] ${part.uri}` : `[${part.type}]`;
    })
    .join("\n");
}
