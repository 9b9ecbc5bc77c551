// A question's schema as a person fills it in, at a prompt or in the console.
import { isExact } from "../exact-numbers.js";
import type { Form } from "../task/question.js";

export interface Field {
  name: string;
  label: string;
  description: string | undefined;
  type: "string" | "number" | "integer" | "boolean" | "array";
  required: boolean;
  choices: string[] | undefined;
  /** What to call each of `choices`. */
  titles: (string | undefined)[];
  default: unknown;
  format: string | undefined;
  /** The bounds of a number, or of the length of a string or an array. */
  min: number | undefined;
  max: number | undefined;
}

interface Property {
  type?: Field["type"];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  enumNames?: string[];
  oneOf?: { const: string; title?: string }[];
  anyOf?: { const: string; title?: string }[];
  items?: Property;
  format?: string;
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  minItems?: number;
  maxItems?: number;
}

const BOOLEANS = new Map([
  ...["y", "yes", "true"].map((word) => [word, true] as const),
  ...["n", "no", "false"].map((word) => [word, false] as const),
]);

// Zod gives every integer these bounds, which tell a person nothing.
const bound = (given: number | undefined): number | undefined =>
  Math.abs(given ?? 0) < Number.MAX_SAFE_INTEGER ? given : undefined;

export function fieldsOf({ requestedSchema: { properties, required } }: Form): Field[] {
  return Object.entries(properties as Record<string, Property>).map(([name, property]) => {
    const { enum: listed, enumNames, oneOf, anyOf } = property.items ?? property;
    return {
      name,
      label: property.title ?? name,
      description: property.description,
      type: property.type ?? "string",
      required: required?.includes(name) ?? false,
      choices: listed ?? (oneOf ?? anyOf)?.map((choice) => choice.const),
      titles: enumNames ?? (oneOf ?? anyOf ?? []).map((choice) => choice.title),
      default: property.default,
      format: property.format,
      min: bound(property.minimum ?? property.minLength ?? property.minItems),
      max: bound(property.maximum ?? property.maxLength ?? property.maxItems),
    };
  });
}

/** What was typed or ticked, as its field's type. What does not fit is left for `checkAnswer`. */
export function readField(field: Field, given: string[]): unknown {
  const { type, choices } = field;
  // Left out, a field that someone has emptied would get its default back.
  const required = field.required || field.default !== undefined;
  if (type === "array") return given.length > 0 || required ? given : undefined;
  const [typed = ""] = given;
  const word = typed.trim();
  if (type === "string" && !choices) return typed !== "" || required ? typed : undefined;
  if (given.length > 0 && choices?.includes(typed)) return typed;
  if (word === "") return undefined;
  if (type === "boolean") return BOOLEANS.get(word.toLowerCase()) ?? word;
  if (type === "string") return word;
  return Number.isFinite(Number(word)) && isExact(word) ? Number(word) : word;
}
