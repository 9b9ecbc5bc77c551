import { createInterface, type Interface } from "node:readline";
import { LedgerError } from "../errors.js";
import { type Field, fieldsOf, readField } from "../questions/fields.js";
import { describeProblems, problemsIn } from "../questions/problems.js";
import type { Answer, Question } from "../task/question.js";
import { questionText } from "./question-text.js";
import { oneLine } from "./terminal.js";

/** Prints questions to stderr, and reads the answers from stdin, one line for each field. */
export class Prompt {
  #reader: Interface | undefined;
  #lines: AsyncIterator<string> | undefined;

  /** Undefined when the input has ended. */
  async ask(question: Question): Promise<Answer | undefined> {
    console.error(`? ${questionText(question)}`);
    const fields = fieldsOf(question);
    if (fields.length === 0) {
      const line = await this.#read("  Accept? (yes/no): ");
      if (line === undefined) return undefined;
      return { action: /^y(es)?$/i.test(line) ? "accept" : "decline" };
    }
    for (;;) {
      const typed: [Field, string[]][] = [];
      for (const field of fields) {
        const line = await this.#read(`  ${oneLine(describe(field))}: `);
        if (line === undefined) return undefined;
        if (line === "" && field.default !== undefined) continue;
        const parts = field.type === "array" ? line.split(/\s*,\s*/).filter(Boolean) : [line];
        typed.push([field, parts]);
      }
      const content = Object.fromEntries(
        typed.map(([field, parts]) => [field.name, readField(field, parts)]),
      );
      const problems = problemsIn(question, content);
      if (problems.length === 0) return { action: "accept", content };
      console.error(oneLine(`Invalid answer. ${describeProblems(question, problems)}`));
    }
  }

  close(): void {
    this.#reader?.close();
  }

  async #read(label: string): Promise<string | undefined> {
    process.stderr.write(label);
    // The iterator keeps lines that are piped in ahead of their prompt.
    this.#reader ??= createInterface({ input: process.stdin });
    this.#lines ??= this.#reader[Symbol.asyncIterator]();
    const { done, value } = await this.#lines.next();
    if (done || !process.stdin.isTTY) process.stderr.write("\n");
    return done ? undefined : value.trim();
  }
}

function describe({ label, description, type, required, choices, default: usual }: Field): string {
  const hints = [
    description,
    type === "boolean" ? "yes/no" : choices?.join(type === "array" ? ", " : "/"),
    usual === undefined ? !required && "optional" : `default ${JSON.stringify(usual)}`,
  ].filter(Boolean);
  return hints.length > 0 ? `${label} (${hints.join("; ")})` : label;
}

/** Asks yes or no, and refuses with `otherwise` unless the answer is yes. */
export async function confirm(message: string, otherwise: string): Promise<void> {
  const prompt = new Prompt();
  const answer = await prompt
    .ask({ name: "confirm", message, requestedSchema: { type: "object", properties: {} } })
    .finally(() => prompt.close());
  if (answer?.action !== "accept")
    throw new LedgerError("invalid", `${otherwise} Answer yes, or pass --yes.`);
}
