// Corrections for zod 3 and zod 4, where a schema accepts more than its generated JSON Schema does.

import { portable } from "./portable.js";
import { drop, fieldAt, type JsonSchema, mapSchemas } from "./subschemas.js";

/**
 * An input schema guides the model, so it keeps hints such as a format or the type that a field is
 * coerced to. Clients enforce an output schema, so it drops them.
 */
export type Side = "input" | "output";

/** Marks a type that JSON cannot hold. The mark is removed if the field turns out to be coerced. */
const NOT_JSON = "x-taskledger-not-json";

const WAYS_OUT: Record<string, string> = {
  date: "z.coerce.date() or z.iso.datetime()",
  bigint: "z.coerce.bigint(), z.int() or a string",
  map: "z.record()",
  set: "z.array()",
};

/** Without the `u` flag, these match half of a surrogate pair. */
const ANY_UNIT = /(?<!\\)(\\\\)*(\.|\[\^|\\[SWDB])/;
const UNICODE_SYNTAX = /\\[pPu]\{|\\u[d-fD-F]|[\u{10000}-\u{10ffff}]/u;

/** The conversion of one zod schema for clients. Each method corrects a generated part in place. */
export class Publication {
  readonly #misread = new Set<string>();

  constructor(readonly side: Side) {}

  regExp({ source, flags }: RegExp): void {
    const needsUnits =
      UNICODE_SYNTAX.test(source) || (this.side === "output" && ANY_UNIT.test(source));
    if (/[imsv]/.test(flags) || (!flags.includes("u") && needsUnits)) this.#misread.add(source);
  }

  /** A string that is trimmed, or changes its case, before it is checked. */
  rewritten(json: JsonSchema): void {
    drop(json, "pattern", "allOf", "maxLength");
    if (this.side === "output") drop(json, "format", "minLength");
  }

  /** Older zods count an emoji as two characters, and JSON Schema as one. */
  countsUnits(json: JsonSchema): void {
    if (this.side === "input" || typeof json.minLength !== "number") return;
    json.minLength = Math.ceil(json.minLength / 2);
  }

  /** A field that also accepts values of other types, for example by coercion. */
  converts(json: JsonSchema): void {
    const inner = mapSchemas(json, ({ [NOT_JSON]: _, ...rest }) => rest);
    drop(json, ...Object.keys(json));
    for (const [keyword, value] of Object.entries(inner)) {
      if (this.side === "input" || /^(title|description)$/.test(keyword)) json[keyword] = value;
    }
  }

  notJson(json: JsonSchema, type: string, isCoerced = false): void {
    if (type === "date") Object.assign(json, { type: "string", format: "date-time" });
    if (type === "bigint" && this.side === "input") json.type = ["integer", "string"];
    if (!isCoerced) json[NOT_JSON] = type;
  }

  finish(json: JsonSchema): JsonSchema {
    const checked = mapSchemas(json, (each, path) => {
      const type = each[NOT_JSON] as string | undefined;
      if (type && path.at(-1)?.keyword !== "anyOf") refuse(fieldAt(path), type);
      if (!Array.isArray(each.anyOf)) return each;
      // `z.string().or(z.date())` is a string to a client.
      const anyOf = each.anyOf.filter((choice) => !choice[NOT_JSON]);
      const lost = each.anyOf.find((choice) => choice[NOT_JSON])?.[NOT_JSON];
      if (lost && anyOf.every((choice) => choice.type === "null")) refuse(fieldAt(path), lost);
      return { ...each, anyOf };
    });
    // oneOf becomes anyOf: two choices may differ only by a refinement, which JSON Schema lacks.
    const lenient = mapSchemas(checked, ({ oneOf, ...rest }) =>
      oneOf ? { ...rest, anyOf: oneOf } : rest,
    );
    return portable(lenient, this.#misread);
  }
}

function refuse(field: string, type: string): never {
  const wayOut = WAYS_OUT[type] ?? "a type that JSON has, and convert it with .transform()";
  const subject = field ? `the field "${field}"` : "it";
  throw new Error(`${subject} takes a ${type}, which JSON cannot hold. Use ${wayOut}.`);
}
