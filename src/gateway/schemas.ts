// A server's JSON Schemas, changed only where an official client would refuse them.
import { unescape as unescapeUrl } from "node:querystring";
import { Ajv } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { checkHeaderMarks } from "../tools/header-marks.js";
import { KNOWN_DIALECT, portable, withoutNegations } from "../tools/schema/portable.js";
import { drop, type JsonSchema, mapSchemas, mapValues } from "../tools/schema/subschemas.js";
import { isObject } from "./repair.js";

/** Clients do not compile an input schema, so only its top level and `x-mcp-header`s matter. */
export function inputSchemaOf(given: unknown): JsonSchema {
  const schema = asObjectSchema(isObject(given) ? given : {});
  try {
    checkHeaderMarks(schema, "");
    return schema;
  } catch {
    return mapSchemas(schema, ({ "x-mcp-header": _, ...rest }) => rest);
  }
}

/** A schema that clients accept and that allows all `given` does. Undefined if there is none. */
export function outputSchemaOf(given: unknown): JsonSchema | undefined {
  if (!isObject(given)) return undefined;
  // A 2026 server may describe any JSON here. 2025 clients take only an object.
  if ((given.type ?? (given.properties && "object")) !== "object") return undefined;
  const schema = asObjectSchema(given);
  if (!isMisread(schema) && compilesInClients(schema)) return schema;
  const loose = portable(withOwnReferences(schema));
  return compilesInClients(loose) ? loose : undefined;
}

/** Whether both official clients take a value. Throws if one cannot compile the schema. */
export function clientCheck(schema: JsonSchema): (value: unknown) => boolean {
  const dialect = typeof schema.$schema === "string" ? schema.$schema : undefined;
  if (dialect !== undefined && !KNOWN_DIALECT.test(dialect)) throw new Error("Unknown dialect");
  // SDK 1 reads every schema as draft 7, and SDK 2 by its `$schema`.
  const Declared = dialect?.includes("draft-0")
    ? Ajv
    : dialect?.includes("2019")
      ? Ajv2019
      : Ajv2020;
  const checks = [...new Set([Ajv, Declared])].map((Dialect) => {
    const ajv = new Dialect({ strict: false, meta: false, validateSchema: false, logger: false });
    return formats.default(ajv).compile(schema);
  });
  return (value) => checks.every((check) => check(value));
}

function compilesInClients(schema: JsonSchema): boolean {
  try {
    return Boolean(clientCheck(schema));
  } catch {
    return false;
  }
}

function asObjectSchema(given: JsonSchema): JsonSchema {
  const { properties, required } = given;
  const schema: JsonSchema = { ...given, type: "object" };
  if (isObject(properties))
    schema.properties = mapValues(properties, (field) => {
      if (isObject(field)) return field;
      return field === false ? { not: {} } : {};
    });
  else drop(schema, "properties");
  if (Array.isArray(required)) schema.required = required.filter((key) => typeof key === "string");
  else drop(schema, "required");
  return schema;
}

/**
 * Clients cache by `$id`, which another server may use too. SDK 1 applies `items` to a tuple's
 * fixed elements as well.
 */
function isMisread(schema: JsonSchema): boolean {
  return somewhere(schema, (each) => "$id" in each || ("prefixItems" in each && "items" in each));
}

/** Without `$id`s, and without the references that do not lead to a part of the schema itself. */
function withOwnReferences(schema: JsonSchema): JsonSchema {
  // Under an inner `$id`, a reference starts from there.
  const hasOneBase = !somewhere(schema, (each, depth) => depth > 0 && "$id" in each);
  let loosened = false;
  const own = mapSchemas(schema, (each) => {
    drop(each, "$id");
    if (!("$ref" in each) || (hasOneBase && resolves(schema, String(each.$ref)))) return each;
    loosened = true;
    drop(each, "$ref");
    return each;
  });
  return loosened ? mapSchemas(own, withoutNegations) : own;
}

function resolves(root: JsonSchema, reference: string): boolean {
  const [start, ...steps] = reference.split("/");
  const target = steps.reduce<unknown>(
    (outer, step) => Object(outer)[unescapeUrl(step).replaceAll("~1", "/").replaceAll("~0", "~")],
    root,
  );
  return start === "#" && isObject(target);
}

function somewhere(
  schema: JsonSchema,
  test: (each: JsonSchema, depth: number) => boolean,
): boolean {
  let found = false;
  mapSchemas(schema, (each, path) => {
    found ||= test(each, path.length);
    return each;
  });
  return found;
}
