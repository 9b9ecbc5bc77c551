// What is wrong with an answer, in sentences for the person who gave it.
import { z } from "zod";
import type { Issue } from "../errors.js";
import type { AnswerProblem, Form } from "../task/question.js";
import { regExpOf } from "../tools/schema/json-schema.js";
import type { JsonSchema } from "../tools/schema/subschemas.js";
import { type Field, fieldsOf } from "./fields.js";

const DATE_TIME = z.regexes.datetime({ offset: true });
const MOST_PROBLEMS = 10;

const FORMATS: Record<string, string> = {
  email: "Enter an email address, such as name@example.com.",
  uri: "Enter a whole URL, such as https://example.com.",
  date: "Enter a date, such as 2026-12-26.",
  "date-time": "Enter a date and time, such as 2026-12-26T10:00:00+01:00.",
};

/** The first problem of each field that does not fit the form. */
export function problemsIn(
  form: Form,
  content: Record<string, unknown>,
): Required<AnswerProblem>[] {
  return fieldsOf(form).flatMap((field) => {
    const schema = form.requestedSchema.properties[field.name] as JsonSchema;
    const value = Object.hasOwn(content, field.name) ? content[field.name] : undefined;
    const checker = field.required ? checkerOf(schema) : checkerOf(schema).optional();
    const issue = checker.safeParse(value).error?.issues[0];
    return issue ? [{ field: field.name, message: sentenceFor(field, schema, value, issue) }] : [];
  });
}

/** Zod would read a pattern without the `u` flag, and a format by its own, narrower rule. */
function checkerOf({ pattern, format, ...field }: JsonSchema): z.ZodType {
  const checker = (schema: JsonSchema) => z.fromJSONSchema(schema as z.core.JSONSchema.JSONSchema);
  if (format === "date-time")
    return checker(field).refine((value) => DATE_TIME.test(String(value).toUpperCase()));
  if (typeof pattern !== "string") return checker({ ...field, format });
  return checker(field).refine((value) => regExpOf(pattern).test(String(value)));
}

function sentenceFor(
  { type, choices, titles, format }: Field,
  { pattern }: JsonSchema,
  value: unknown,
  issue: z.core.$ZodIssue,
): string {
  if (issue.code === "too_small" || issue.code === "too_big") return beyondBound(type, issue);
  if (type === "boolean") return "Choose yes or no.";
  if (choices) {
    const named = choices.map((each, at) => (titles[at] ? `${titles[at]} (${each})` : each));
    return `Choose ${type === "array" ? "from" : "one of"} these: ${named.join(", ")}.`;
  }
  if (type !== "string") {
    if (issue.code === "not_multiple_of") return `Enter a multiple of ${issue.divisor}.`;
    // Such a number is left as text, since reading it would round it.
    const isLong = typeof value === "string" && /^[\d.-]{16,}$/.test(value);
    const number = type === "integer" ? "a whole number" : "a number";
    return `Enter ${number}${isLong ? " of at most 15 digits" : ""}.`;
  }
  const example = FORMATS[format ?? ""];
  if (example) return example;
  if (value === undefined) return "Fill this in.";
  return typeof value === "string"
    ? `Enter text that fits the pattern /${pattern}/.`
    : "Enter text.";
}

function beyondBound(
  type: Field["type"],
  issue: z.core.$ZodIssueTooSmall | z.core.$ZodIssueTooBig,
): string {
  const isLow = issue.code === "too_small";
  const bound = isLow ? issue.minimum : issue.maximum;
  const number = bound.toLocaleString("en", { maximumSignificantDigits: 21 });
  const limit = `${isLow ? "at least" : "at most"} ${number}`;
  if (type === "array") return `Choose ${limit}.`;
  if (type === "string") return `Enter ${limit} character${bound === 1 ? "" : "s"}.`;
  if (issue.inclusive) return `Enter ${number} or ${isLow ? "more" : "less"}.`;
  return `Enter ${isLow ? "more" : "less"} than ${number}.`;
}

/** What the author's own schema said, to be stored with the question that is asked again. */
export function problemsOf(issues: readonly Issue[]): AnswerProblem[] {
  return issues.slice(0, MOST_PROBLEMS).map(({ path: [first] = [], message }) => ({
    field: first === undefined ? first : String(typeof first === "object" ? first.key : first),
    message,
  }));
}

/** On one line, each after its field's label. */
export function describeProblems(form: Form, problems: AnswerProblem[]): string {
  const labels = new Map(fieldsOf(form).map(({ name, label }) => [name, label]));
  return problems
    .map(({ field, message }) => (field ? `${labels.get(field) ?? field}: ${message}` : message))
    .map((text) => (/[.!?]$/.test(text) ? text : `${text}.`))
    .join(" ");
}
