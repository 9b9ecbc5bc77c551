import { isDeepStrictEqual } from "node:util";
import { ElicitRequestFormParamsSchema } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { describeIssues, LedgerError, NonRetryableError, parseInput } from "../errors.js";
import type { Answer, Form, Question } from "../task/question.js";
import type { ElicitRequest } from "../tools/context.js";
import { type Parsed, toSchema } from "../tools/schema/schema.js";
import { drop, type JsonSchema, mapValues } from "../tools/schema/subschemas.js";
import type { CallRequest } from "./call.js";
import type { LinkRequest } from "./link.js";
import { problemsIn } from "./problems.js";

const answerSchema = z.object({
  action: z.enum(["accept", "decline", "cancel"]),
  content: z.record(z.string(), z.unknown()).nullish(),
});

export function formOf(name: string, request: ElicitRequest): Form {
  const { message, schema, link, isOpened, call } = request as LinkRequest & CallRequest;
  const { properties = {}, required } = toSchema(schema, `question "${name}"`).json;
  const fields = mapValues(properties as object, (field) => formField(field as JsonSchema));
  const form = { message, requestedSchema: { type: "object", properties: fields, required } };
  const parsed = ElicitRequestFormParamsSchema.safeParse(form);
  if (parsed.success) return { ...form, ...(link && { link, isOpened }), ...call } as Form;
  throw new NonRetryableError(
    `The question "${name}" is not a form that MCP can show. It needs a message and a flat object of strings, numbers, booleans and enums (${describeIssues(parsed.error)})`,
  );
}

/** An MCP form allows only four formats. `parseAnswer` checks the others. */
function formField({ format, ...field }: JsonSchema): JsonSchema {
  // Its pattern may forbid the offset that a client's date picker adds.
  if (format === "date-time") drop(field, "pattern");
  return /^(email|uri|date|date-time)$/.test(String(format)) ? { ...field, format } : field;
}

/** Checks an answer against the stored form, which any replica has, with or without the tool. */
export function checkAnswer(question: Question, given: unknown): Answer {
  const what = `answer to "${question.name}"`;
  const { action, content } = parseInput(answerSchema, given, what);
  if (action !== "accept") return { action };
  const problems = problemsIn(question, content ?? {});
  if (problems.length === 0) return { action, content: content ?? {} };
  const each = problems.map(({ field, message }) => `${field}: ${message}`);
  throw new LedgerError("invalid", `Invalid ${what}: ${each.join(" ")}`);
}

/**
 * Parses an accepted answer with the author's schema, which has rules that a form cannot express.
 */
export async function parseAnswer({ schema }: ElicitRequest, content: unknown): Promise<Parsed> {
  const { json, parse } = toSchema(schema, "question");
  const parsed = await parse(content);
  if (parsed.issues === undefined) return parsed;
  const fields = (json.properties ?? {}) as Record<string, JsonSchema>;
  // A schema may want its times in UTC, and with or without milliseconds.
  for (const fraction of ["", ".000"]) {
    const inUtc = mapValues(Object(content), (value, name) => {
      const time = fields[name]?.format === "date-time" ? new Date(String(value)).toJSON() : null;
      return time?.replace(".000", fraction) ?? value;
    });
    if (isDeepStrictEqual(inUtc, content)) continue;
    const again = await parse(inUtc);
    if (again.issues === undefined) return again;
  }
  return parsed;
}

/** The answers that fit an open question, and a refusal if any other was meant for one. */
export function sortAnswers(
  questions: Question[],
  given: Record<string, unknown>,
): { accepted: [string, Answer][]; refusal?: LedgerError } {
  const accepted: [string, Answer][] = [];
  let refusal: LedgerError | undefined;
  for (const question of questions) {
    if (!Object.hasOwn(given, question.name)) continue;
    try {
      accepted.push([question.name, checkAnswer(question, given[question.name])]);
    } catch (error) {
      if (!(error instanceof LedgerError)) throw error;
      refusal ??= error;
    }
  }
  return { accepted, refusal };
}
