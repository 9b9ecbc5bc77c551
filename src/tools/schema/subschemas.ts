// Walks the schemas inside a JSON Schema, and not the data in its `default`, `const` or `enum`.

export type JsonSchema = Record<string, unknown>;

const BY_NAME = /^((pattern)?[pP]roperties|dependentSchemas|dependencies|\$defs|definitions)$/;
const DIRECT =
  /^((additional|unevaluated)(Properties|Items)|items|prefixItems|contains|propertyNames|(all|any|one)Of|not|if|then|else)$/;

/** One step of a path into a schema: a keyword, and for some keywords a name. */
export interface Step {
  keyword: string;
  name?: string;
}

/** A copy in which each schema has been through `change`, the inner ones first. */
export function mapSchemas(
  schema: JsonSchema,
  change: (copy: JsonSchema, path: Step[]) => JsonSchema,
  path: Step[] = [],
): JsonSchema {
  const below = (value: unknown, step: Step): unknown => {
    if (Array.isArray(value)) return value.map((each) => below(each, step));
    const isSchema = typeof value === "object" && value !== null;
    return isSchema ? mapSchemas(value as JsonSchema, change, [...path, step]) : value;
  };
  const copy = mapValues(schema, (value, keyword) => {
    if (DIRECT.test(keyword)) return below(value, { keyword });
    if (!BY_NAME.test(keyword)) return value;
    return mapValues(Object(value), (each, name) => below(each, { keyword, name }));
  });
  return change(copy, path);
}

/** A field's path in readable form, such as `order.lines[].price`. */
export function fieldAt(path: Step[]): string {
  const parts = path.map(({ keyword, name }) => {
    if (name !== undefined) return `.${name}`;
    return /items$/i.test(keyword) ? "[]" : "";
  });
  return parts.join("").replace(/^\./, "");
}

export function mapValues(
  object: object,
  change: (value: unknown, key: string) => unknown,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, each]) => [key, change(each, key)]));
}

export function drop(schema: JsonSchema, ...keywords: string[]): void {
  for (const keyword of keywords) delete schema[keyword];
}
