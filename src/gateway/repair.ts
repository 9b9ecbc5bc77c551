// Clients refuse a whole list or result for one field that is out of shape, such as a null.
import type { z } from "zod";

export type Fields = Record<string, unknown>;

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * `given` without the optional parts that do not fit `schema`, or undefined if a required part does
 * not. Fields that the schema does not know are kept.
 */
export function repaired<Value>(schema: z.ZodType<Value>, given: unknown): Value | undefined {
  let value = given;
  while (value !== undefined) {
    const issue = schema.safeParse(value).error?.issues[0];
    if (!issue) break;
    value = without(value, issue.path);
  }
  return value as Value | undefined;
}

/** If nothing is at `path`, a required field is missing, so the enclosing object is dropped. */
function without(value: unknown, [step, ...rest]: PropertyKey[]): unknown {
  const key = String(step);
  if (step === undefined || (value as Fields | null)?.[key] === undefined) return undefined;
  const inner = without((value as Fields)[key], rest);
  if (Array.isArray(value))
    return value.toSpliced(Number(key), 1, ...(inner === undefined ? [] : [inner]));
  const { [key]: _, ...others } = value as Fields;
  return inner === undefined ? others : { ...(value as Fields), [key]: inner };
}
