// Converts every kind of schema that an author may give to one internal form.
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { describeIssues, type Issue, LedgerError, messageOf } from "../../errors.js";
import { validatorOf } from "./json-schema.js";
import { portable } from "./portable.js";
import type { Side } from "./publication.js";
import { type JsonSchema, mapSchemas } from "./subschemas.js";
import { fromZod3 } from "./zod3.js";
import { fromZod4 } from "./zod4.js";

/** Zod 4, or another Standard Schema (https://standardschema.dev). */
interface Standard<Input = unknown, Output = unknown> {
  readonly "~standard": { readonly types?: { input: Input; output: Output } | undefined };
}

/** Zod became a Standard Schema only in 3.24. */
interface Zod3<Input = unknown, Output = unknown> {
  readonly _input: Input;
  readonly _output: Output;
}

type Validator = Standard | Zod3;

/** A schema of zod or a similar library, an object of zod fields, or plain JSON Schema. */
export type AnySchema = Validator | { readonly [fieldOrKeyword: string]: unknown };

type Infer<Given, Of extends Side> =
  Given extends Standard<infer Input, infer Output>
    ? { input: Input; output: Output }[Of]
    : Given extends Zod3<infer Input, infer Output>
      ? { input: Input; output: Output }[Of]
      : Given extends z.ZodRawShape
        ? z.ZodObject<Given>["_zod"][Of]
        : Given extends Record<string, Validator>
          ? OptionalIfUndefined<{ [Name in keyof Given]: Infer<Given[Name], Of> }>
          : Record<string, unknown>;

type OptionalIfUndefined<Fields> = Partial<Fields> & {
  [Name in keyof Fields as undefined extends Fields[Name] ? never : Name]: Fields[Name];
};

/** The type that a schema accepts. */
export type InputOf<Given> = Infer<Given, "input">;
/** The type that a schema returns, after its defaults and transforms. */
export type OutputOf<Given> = Infer<Given, "output">;

/** The value, or its issues on one line. */
export type Parsed =
  { value: unknown; issues?: undefined } | { issues: string; each?: readonly Issue[] };

export interface Schema {
  /** As clients are shown it. */
  readonly json: JsonSchema;
  parse(value: unknown): Promise<Parsed>;
  /** The issues that a client finds when it checks a value against `json`, if any. */
  clientIssues(value: unknown): string | undefined;
}

/** `what` names the schema in errors, as in `input of "report"`. */
export function toSchema(given: AnySchema, what: string, side: Side = "input"): Schema {
  try {
    return convert(given, side);
  } catch (cause) {
    throw new LedgerError("invalid", `The ${what} cannot be published: ${messageOf(cause)}`, {
      cause,
    });
  }
}

type Checked = { value: unknown; issues?: undefined } | { issues: readonly Issue[] };

interface StandardProps {
  vendor: string;
  validate(value: unknown): Checked | Promise<Checked>;
  jsonSchema?: { input(options: { target: string }): JsonSchema };
}

const has = (value: unknown, key: string) => key in Object(value);
const isZod4 = (value: unknown): value is z.ZodType => has(value, "_zod");
const isZod3 = (value: unknown): value is z3.ZodType =>
  !isZod4(value) && has(value, "_def") && has(value, "safeParseAsync");
const isStandard = (value: unknown): value is { "~standard": StandardProps } =>
  has(value, "~standard");

function convert(given: unknown, side: Side): Schema {
  if (isZod4(given)) {
    return schemaOf(fromZod4(given, side), async (value) =>
      checkedOf(await (given.safeParseAsync?.(value) ?? z.safeParseAsync(given, value))),
    );
  }
  if (isZod3(given)) {
    return schemaOf(fromZod3(given, side), async (value) =>
      checkedOf(await given.safeParseAsync(value)),
    );
  }
  if (isStandard(given)) {
    const standard = given["~standard"];
    if (!standard.jsonSchema) {
      throw new Error(
        `this ${standard.vendor} schema gives no JSON Schema. Add Standard JSON Schema to it (in Valibot, with toStandardJsonSchema), or give plain JSON Schema.`,
      );
    }
    const json = standard.jsonSchema.input({ target: "draft-2020-12" });
    // Each library has its own idea of an email or a URL.
    const shown = side === "input" ? json : mapSchemas(json, ({ format: _, ...rest }) => rest);
    return schemaOf(portable(shown), (value) => standard.validate(value));
  }
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw new Error("it is not a schema. Give one such as z.object({ … }), or JSON Schema.");
  }
  return fromObject(given as Record<string, unknown>, side);
}

function fromObject(given: Record<string, unknown>, side: Side): Schema {
  const fields = Object.entries(given);
  const isField = (value: unknown) => isZod3(value) || isStandard(value);
  if (fields.length > 0 && !fields.some(([, value]) => isField(value))) {
    const validate = validatorOf(given);
    return schemaOf(portable(given), (value) => {
      const issues = validate(value);
      return issues ? { issues } : { value };
    });
  }
  const zod3 = isZod3(fields[0]?.[1]);
  const odd = fields.find(([, value]) => !(zod3 ? isZod3(value) : isZod4(value)));
  if (odd) {
    throw new Error(
      `the field "${odd[0]}" is not a zod ${zod3 ? 3 : 4} schema. Write all fields with one zod, or give an object schema of another library.`,
    );
  }
  return convert(zod3 ? z3.object(given as z3.ZodRawShape) : z.object(given), side);
}

function checkedOf(parsed: { data?: unknown; error?: { issues: Issue[] } }): Checked {
  return parsed.error ? { issues: parsed.error.issues } : { value: parsed.data };
}

function schemaOf(json: JsonSchema, check: StandardProps["validate"]): Schema {
  let validate: ReturnType<typeof validatorOf> | undefined;
  return {
    json,
    clientIssues(value) {
      validate ??= validatorOf(json);
      const issues = validate(value);
      return issues && describeIssues({ issues });
    },
    async parse(value) {
      const checked = await check(value);
      if (!checked.issues) return { value: checked.value };
      return { issues: describeIssues(checked), each: checked.issues };
    },
  };
}
