// A question's schema as a person fills it in, at a prompt or in the console.
import type { Form } from "./question.js";

export interface Field {
  name: string;
  label: string;
  description: string | undefined;
  type: "string" | "number" | "integer" | "boolean" | "array";
  required: boolean;
  choices: string[] | undefined;
  default: unknown;
}

interface Property {
  type?: Field["type"];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  oneOf?: { const: string }[];
  anyOf?: { const: string }[];
  items?: Property;
}

const BOOLEANS = new Map([
  ...["y", "yes", "true"].map((word) => [word, true] as const),
  ...["n", "no", "false"].map((word) => [word, false] as const),
]);

export function fieldsOf({ requestedSchema: { properties, required } }: Form): Field[] {
  return Object.entries(properties as Record<string, Property>).map(([name, property]) => {
    const { enum: listed, oneOf, anyOf } = property.items ?? property;
    return {
      name,
      label: property.title ?? name,
      description: property.description,
      type: property.type ?? "string",
      required: required?.includes(name) ?? false,
      choices: listed ?? (oneOf ?? anyOf)?.map((choice) => choice.const),
      default: property.default,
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
  if (word === "") return undefined;
  if (type === "boolean") return BOOLEANS.get(word.toLowerCase()) ?? word;
  if (type === "string") return choices?.includes(typed) ? typed : word;
  return Number.isFinite(Number(word)) ? Number(word) : word;
}
