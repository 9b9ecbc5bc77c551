// Converts a zod 3 schema to the JSON Schema of its input.
import { createRequire } from "node:module";
import type { z } from "zod/v3";
import { Publication, type Side } from "./publication.js";
import { drop, type JsonSchema } from "./subschemas.js";

interface Def {
  typeName: string;
  coerce?: boolean;
  checks?: { kind: string; regex?: RegExp }[];
  effect?: { type: string };
  keyType?: { _def: Def };
  innerType?: { _def: Def };
  options?: Iterable<{ _def: Def }>;
}

const NOT_JSON = /^(date|bigint|map|set|symbol|function|nan)$/;

export function fromZod3(schema: z.ZodType, side: Side): JsonSchema {
  // Loaded late, since most tools are written with zod 4.
  const { ignoreOverride, zodToJsonSchema }: typeof import("zod-to-json-schema") = createRequire(
    import.meta.url,
  )("zod-to-json-schema");
  const publication = new Publication(side);
  const json = zodToJsonSchema(schema, {
    pipeStrategy: "input",
    removeAdditionalStrategy: "strict",
    // References would point into parts that we rewrite, so a recursive part accepts any value.
    $refStrategy: "none",
    override: (_, { currentPath }, seen) =>
      seen?.path.every((key, depth) => currentPath[depth] === key) ? {} : ignoreOverride,
    postProcess(generated, def) {
      const part: JsonSchema = generated ?? {};
      mend(def as Def, part, publication);
      return generated ?? (Object.keys(part).length > 0 ? part : undefined);
    },
  });
  return publication.finish(json);
}

function mend(def: Def, json: JsonSchema, publication: Publication): void {
  const type = def.typeName.slice("Zod".length).toLowerCase();
  if (type === "string") mendString(def, json, publication);
  if (def.keyType && json.propertyNames) {
    mend(def.keyType._def, json.propertyNames as JsonSchema, publication);
  }
  // In zod 3, every key of a record is optional.
  if (type === "record") drop(json, "required");

  // A union of primitives is generated in one go, so this hook is not called for its members.
  const choices = type === "union" ? [...(def.options ?? [])] : [def.innerType];
  const isCoerced =
    def.coerce || (Array.isArray(json.type) && choices.some((each) => each?._def.coerce));
  if (NOT_JSON.test(type)) {
    drop(json, "type", "format");
    publication.notJson(json, type, def.coerce);
  } else if (isCoerced || type === "catch" || def.effect?.type === "preprocess") {
    publication.converts(json);
  }
}

function mendString({ checks = [] }: Def, json: JsonSchema, publication: Publication): void {
  for (const { regex } of checks) if (regex) publication.regExp(regex);
  if (checks.slice(0, -1).some(({ kind }) => /^(trim|to\w+Case)$/.test(kind))) {
    publication.rewritten(json);
  }
  publication.countsUnits(json);
  if (publication.side === "input") return;
  // Zod 3's formats accept more than the JSON Schema formats of the same names.
  if (checks.some(({ kind }) => !/^(min|max|length|regex|uuid|date)$/.test(kind))) {
    drop(json, "format", "anyOf", "pattern", "allOf");
  }
}
