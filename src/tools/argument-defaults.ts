// The defaults of a tool's input, for the database to apply where it compares arguments.
import { isDeepStrictEqual } from "node:util";
import { choicesOf, type JsonSchema, takesNull } from "./unset-nulls.js";

/** As `taskledger._with_defaults` reads it. A part that has no default in it is left out. */
export interface Defaults {
  default?: unknown;
  /** A null here is a value. Otherwise it leaves the field unset. */
  takesNull?: true;
  properties?: Record<string, Defaults>;
  items?: Defaults;
}

/** `publish` makes the JSON Schema afresh. A default that differs the second time is left out. */
export function defaultsOf(root: JsonSchema, publish: () => JsonSchema): Defaults | undefined {
  const first = collect(root, root, []);
  if (!first) return undefined;
  const again = publish();
  return inBoth(first, collect(again, again, []));
}

/** Only the defaults that decide the value at a path such as `arguments.account.id`. */
export function defaultsAt(defaults: Defaults | undefined, path: string): Defaults | undefined {
  const along = (node: Defaults | undefined, [name, ...rest]: string[]): Defaults | undefined => {
    if (!node || name === undefined) return node;
    const field = along(node.properties?.[name], rest);
    const items = /^\d+$/.test(name) ? along(node.items, rest) : undefined;
    return unlessEmpty({ ...node, properties: field && { [name]: field }, items });
  };
  return along(defaults, path.split(".").slice(1));
}

function collect(schema: JsonSchema, root: JsonSchema, above: JsonSchema[]): Defaults | undefined {
  const choices = choicesOf(schema, root);
  // Which member of a union applies depends on the value, so their defaults are not taken.
  const [only, ...others] = choices.filter(({ type }) => type !== "null");
  const inner = only && others.length === 0 && !above.includes(only) ? only : {};
  const below = (part: JsonSchema): Defaults | undefined => collect(part, root, [...above, inner]);
  return unlessEmpty({
    default: schema.default === undefined ? inner.default : schema.default,
    takesNull: choices.some(takesNull) || undefined,
    properties: mapFields(inner.properties, below),
    items: inner.items && !inner.prefixItems ? below(inner.items) : undefined,
  });
}

function inBoth(first: Defaults | undefined, second: Defaults | undefined): Defaults | undefined {
  if (!first || !second) return undefined;
  return unlessEmpty({
    default:
      isDeepStrictEqual(first.default, second.default) && !tellsTime(first.default)
        ? first.default
        : undefined,
    takesNull: first.takesNull,
    properties: mapFields(first.properties, (field, name) =>
      inBoth(field, second.properties?.[name]),
    ),
    items: inBoth(first.items, second.items),
  });
}

function mapFields<Field>(
  fields: Record<string, Field> | undefined,
  map: (field: Field, name: string) => Defaults | undefined,
): Record<string, Defaults> | undefined {
  const mapped = Object.entries(fields ?? {}).flatMap(([name, field]) => {
    const defaults = map(field, name);
    return defaults ? [[name, defaults] as const] : [];
  });
  return mapped.length > 0 ? Object.fromEntries(mapped) : undefined;
}

function unlessEmpty(node: Defaults): Defaults | undefined {
  return node.default !== undefined || node.properties || node.items ? node : undefined;
}

/**
 * zod does not say whether a default is a function. One that gives today's date looks constant, and
 * would make tomorrow's call join today's task, so defaults near the current time are left out.
 */
function tellsTime(value: unknown): boolean {
  if (typeof value === "object" && value !== null) return Object.values(value).some(tellsTime);
  const now = new Date();
  const isNow = (ms: number): boolean => Math.abs(ms - now.getTime()) < 2 * 86_400_000;
  if (typeof value === "number") return isNow(value) || isNow(value * 1000);
  return isNow(Date.parse(`${value}`)) || value === now.toISOString().slice(0, 7);
}
