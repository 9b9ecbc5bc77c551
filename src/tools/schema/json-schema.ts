// Checks values against plain JSON Schema.

import { createRequire } from "node:module";
import type { Ajv, ErrorObject } from "ajv";
import type { FormatsPlugin } from "ajv-formats";
import type { Issue } from "../../errors.js";
import { compiles, isDraft7 } from "./portable.js";
import type { JsonSchema } from "./subschemas.js";

// Ajv is slow to load, and most tools have no use for it.
const require = createRequire(import.meta.url);

/** JSON Schema reads a pattern with the `u` flag, but many are written without it in mind. */
export function regExpOf(pattern: string): RegExp {
  return new RegExp(pattern, compiles(pattern) ? "u" : "");
}

/** Returns a function that gives a value's issues, if it has any. */
export function validatorOf(schema: JsonSchema): (value: unknown) => Issue[] | undefined {
  const Dialect = dialectOf(schema);
  // One for each schema, since an instance keeps all that it has compiled, by `$id`.
  const ajv = new Dialect({
    strict: false,
    meta: false,
    validateSchema: false,
    allErrors: true,
    logger: false,
    code: { regExp: Object.assign((pattern: string) => regExpOf(pattern), { code: "regExpOf" }) },
  });
  const addFormats: FormatsPlugin = require("ajv-formats");
  const validate = addFormats(ajv).compile(schema);
  return (value) => (validate(value) ? undefined : validate.errors?.map(issueOf));
}

function dialectOf(schema: JsonSchema): typeof Ajv {
  if (String(schema.$schema).includes("2019-09")) return require("ajv/dist/2019.js");
  return require(isDraft7(schema) ? "ajv" : "ajv/dist/2020.js");
}

function issueOf({ instancePath, params, message = "is invalid" }: ErrorObject): Issue {
  const path = instancePath.split("/").slice(1);
  if (params.additionalProperty) {
    return { path: [...path, params.additionalProperty], message: "is not a known field" };
  }
  const allowed = params.allowedValues ? ` ${JSON.stringify(params.allowedValues)}` : "";
  return { path, message: message + allowed };
}
