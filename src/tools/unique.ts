// The part of `unique` that needs the tool's schema. The database decides which starts are equal.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { LedgerError } from "../errors.js";
import { identifier } from "../text.js";
import type { JsonSchema } from "./schema/subschemas.js";
import type { TaskTool, ToolBase } from "./tool.js";

export const unique = z.union(
  [
    z.boolean(),
    z.strictObject({ by: identifier.regex(/^arguments(\.[^.]+)+$/, 'expected "arguments.NAME"') }),
  ],
  'expected true, false or { by: "arguments.NAME" }',
);

export function uniquePathOf(
  { name, input }: ToolBase,
  given: z.output<typeof unique> | undefined,
): string | undefined {
  if (typeof given !== "object") return given ? "arguments" : undefined;
  if (mayHave(input.json, given.by.split(".").slice(1))) return given.by;
  throw new LedgerError(
    "invalid",
    `Invalid tool "${name}": unique.by: its input has no ${given.by}, so no start would ever join another`,
  );
}

/** False only if the schema lists its fields and the path is not among them. */
export function mayHave(schema: JsonSchema, path: string[]): boolean {
  const [name, ...rest] = path;
  if (name === undefined || schema.$ref || schema.allOf || schema.if) return true;
  const { properties, additionalProperties, patternProperties, type } = schema;
  if (Object.hasOwn(Object(properties), name)) return mayHave(Object(properties)[name], rest);
  const choices = (schema.anyOf ?? schema.oneOf) as JsonSchema[] | undefined;
  if (choices) return choices.some((choice) => mayHave(choice, path));
  const types = [type ?? "object"].flat();
  if (types.includes("array")) return /^\d+$/.test(name);
  return (
    types.includes("object") && Boolean(!properties || additionalProperties || patternProperties)
  );
}

/**
 * The arguments with the schema's defaults and without what it strips. Undefined
 * if that changes nothing. `parsed` itself will not do: a transform can make different values alike.
 */
export async function normalize(tool: TaskTool, sent: unknown, parsed: unknown): Promise<unknown> {
  try {
    const normalized: unknown = JSON.parse(JSON.stringify(withFieldsOf(parsed, sent)));
    if (isDeepStrictEqual(normalized, sent)) return undefined;
    // Use it only if it parses to the same value as what was sent.
    const again = await tool.input.parse(normalized);
    const same = again.issues === undefined && isDeepStrictEqual(again.value, parsed);
    return same ? normalized : undefined;
  } catch {
    // A default, such as a BigInt, may have no JSON.
    return undefined;
  }
}

/** The fields of `parsed` at every depth, each with its value in `sent` if it has one there. */
function withFieldsOf(parsed: unknown, sent: unknown): unknown {
  if (sent === undefined) return parsed;
  if (Array.isArray(parsed) && Array.isArray(sent))
    return sent.map((item, index) => withFieldsOf(parsed[index], item));
  if (!isRecord(parsed) || !isRecord(sent)) return sent;
  return Object.fromEntries(
    Object.entries(parsed).map(([name, value]) => [
      name,
      // A null that the schema replaced was a model's way to leave the field unset.
      withFieldsOf(value, sent[name] ?? undefined),
    ]),
  );
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return value instanceof Object && Object.getPrototypeOf(value) === Object.prototype;
}
