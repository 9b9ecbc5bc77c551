// A question as a form in the card, and what was typed there as an answer.
import { createHash } from "node:crypto";
import { defaultsOf, FieldInput, valueIn } from "../../questions/field-input.js";
import { fieldsOf } from "../../questions/fields.js";
import { headingOf } from "../../questions/heading.js";
import { describeProblems, problemsIn } from "../../questions/problems.js";
import { linkIn, type Question } from "../../task/question.js";
import type { AnswerReply, CardQuestion } from "./view/contract.js";

export function toCardQuestion(question: Question, pageUrl: string): CardQuestion {
  const link = question.link && linkIn(question.link, { pageOf: () => pageUrl });
  const id = `q${createHash("sha256").update(question.name).digest("hex").slice(0, 12)}`;
  const { heading, rest } = headingOf(question);
  const form = (
    <form aria-labelledby={id}>
      <h2 id={id}>{heading}</h2>
      {rest && <p class="text">{rest}</p>}
      {link && (
        <button type="button" class="link" data-url={link}>
          Open {link}
        </button>
      )}
      {fieldsOf(question).map((field, index) => (
        <FieldInput
          field={field}
          id={`${id}-${index}`}
          name={String(index)}
          values={defaultsOf(field)}
          problem={undefined}
          autofocus={false}
        />
      ))}
      <p class="bad" role="alert">
        {question.refused &&
          `Not accepted. ${describeProblems(question, question.refused.problems)}`}
      </p>
      <div class="actions">
        {!question.link?.startsWith("/") && (
          <button type="button" value="accept" class="primary">
            {link ? "Done" : "Answer"}
          </button>
        )}
        <button type="button" value="decline">
          Decline
        </button>
      </div>
    </form>
  );
  return { name: question.name, html: String(form) };
}

/** `sent` has the values of each field's controls, by position. */
export function readForm(
  question: Question,
  sent: Record<string, string[]>,
): AnswerReply & { content: Record<string, unknown> } {
  const fields = fieldsOf(question);
  const problems: AnswerReply["problems"] = {};
  const content = Object.fromEntries(
    fields.map((field, index) => [field.name, valueIn(field, sent[index] ?? [])]),
  );
  for (const { field, message } of problemsIn(question, content))
    problems[fields.findIndex(({ name }) => name === field)] = message;
  return { content, problems };
}
