// Converts a zod 4 schema to JSON Schema. It describes the input side even for results, since those
// are sent unparsed.
import { z } from "zod";
import { Publication, type Side } from "./publication.js";
import { drop, type JsonSchema } from "./subschemas.js";

interface Check {
  check?: string;
  format?: string;
  pattern?: RegExp;
}

const NOT_JSON = /^(date|bigint|map|set|symbol|function|nan|file)$/;

// An older copy of zod keeps descriptions in a registry of its own, which only `meta` reads.
const metadata = {
  get: (schema: z.ZodType) => schema.meta?.() ?? z.globalRegistry.get(schema),
} as typeof z.globalRegistry;

export function fromZod4(schema: z.ZodType, side: Side): JsonSchema {
  const publication = new Publication(side);
  const { $ref, ...json } = z.toJSONSchema(schema, {
    io: "input",
    metadata,
    unrepresentable: "any",
    override: ({ zodSchema, jsonSchema }) => mend(zodSchema, jsonSchema, publication),
  });
  // A schema with an `id` is only a reference, and MCP wants an object at the top.
  const referred = Object.entries(json.$defs ?? {}).find(([id]) => $ref === `#/$defs/${id}`)?.[1];
  return publication.finish({ ...referred, ...json });
}

function mend(schema: z.core.$ZodTypes, json: JsonSchema, publication: Publication): void {
  const { def, bag } = schema._zod;
  const isCoerced = "coerce" in def && def.coerce === true;
  if (def.type === "string") mendString(schema, json, publication);
  if (def.type === "template_literal") publication.regExp(schema._zod.pattern as RegExp);
  if (def.type === "record") {
    for (const { pattern } of checksOf(def.keyType)) if (pattern) publication.regExp(pattern);
  }
  if (def.type === "object" && (publication.side === "output" || isOlder(schema))) {
    const required = (json.required as string[] | undefined)?.filter(
      (name) => !mayBeLeftOut(def.shape[name] as z.core.$ZodTypes, publication.side),
    );
    if (required) json.required = required;
  }
  if (def.type === "undefined" || def.type === "void") json.not = {};

  if (NOT_JSON.test(def.type)) publication.notJson(json, def.type, isCoerced);
  else if (def.type === "custom" && bag.Class) publication.notJson(json, "class instance");
  else if (isCoerced || def.type === "catch" || def.type === "success") publication.converts(json);
  else if (def.type === "pipe" && def.in._zod.def.type === "transform") publication.converts(json);
}

function isOlder(schema: z.core.$ZodType): boolean {
  return schema._zod.version.minor < z.core.version.minor;
}

/** Whether zod may accept an object without this field, even though it marks it as required. */
function mayBeLeftOut({ _zod: { def } }: z.core.$ZodTypes, side: Side): boolean {
  const inner = (schema: z.core.$ZodType) => mayBeLeftOut(schema as z.core.$ZodTypes, side);
  if (/^(any|unknown|undefined|void|custom|optional|default)$/.test(def.type)) return true;
  if (def.type === "catch" || def.type === "transform" || ("coerce" in def && def.coerce)) {
    return side === "output";
  }
  if (def.type === "union") return def.options.some(inner);
  if (def.type === "pipe") return inner(def.in);
  if (def.type === "lazy") return inner(def.getter());
  return def.type !== "nonoptional" && "innerType" in def && inner(def.innerType);
}

function checksOf({ _zod: { def } }: z.core.$ZodType): Check[] {
  return [def as Check, ...(def.checks ?? []).map((check) => check._zod.def)];
}

function mendString(schema: z.core.$ZodType, json: JsonSchema, publication: Publication): void {
  const checks = checksOf(schema);
  for (const { pattern } of checks) if (pattern) publication.regExp(pattern);
  // z.url() trims, too.
  if (checks.slice(0, -1).some(({ check, format }) => check === "overwrite" || format === "url")) {
    publication.rewritten(json);
  }
  if (isOlder(schema)) publication.countsUnits(json);
  // These are not JSON Schema formats, and the pattern already covers them.
  if (/_with$|^includes$|case$/.test(String(json.format))) drop(json, "format");
  if (publication.side === "input") return;

  const formats = checks.filter(({ format }) => format && format !== "regex");
  // The pattern of a format only approximates zod's own check.
  if (formats.length > 0) drop(json, "pattern", "allOf");
  if (!formats.every(isReadAlike)) drop(json, "format");
}

/**
 * Whether clients accept every value that zod accepts for this format. For `email` and `uri` they
 * do not.
 */
function isReadAlike({ format, pattern }: Check): boolean {
  if (format !== "datetime") return /^(date|uuid|guid|ipv4)$/.test(format ?? "");
  return !["2026-01-01T00:00Z", "2026-01-01T00:00:00"].some((short) => pattern?.test(short));
}
