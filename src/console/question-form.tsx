import type { FC, PropsWithChildren } from "hono/jsx";
import { defaultsOf, FieldInput, sentFor, valueIn } from "../questions/field-input.js";
import { fieldsOf } from "../questions/fields.js";
import { describeProblems, problemsIn } from "../questions/problems.js";
import type { AnswerProblem, Form } from "../task/question.js";
import type { Card } from "./questions/read.js";

/** An answer that did not fit, to be shown again with the reason. */
export interface Refused {
  form: URLSearchParams;
  problem: string;
}

// By position, so that no field's name can collide with the form's own.
export const inputName = (index: number): string => `field${index}`;

export function contentIn(question: Form, form: URLSearchParams): Record<string, unknown> {
  return Object.fromEntries(
    fieldsOf(question).map((field, index) => [
      field.name,
      valueIn(field, form.getAll(inputName(index))),
    ]),
  );
}

export function answerIn(question: Form, form: URLSearchParams): object {
  const action = form.get("reply");
  return action === "accept" ? { action, content: contentIn(question, form) } : { action };
}

export function isFormOf({ name, wording }: Card, form: URLSearchParams): boolean {
  return form.get("question") === name && form.get("wording") === wording;
}

/** If the fields have changed since, the form's sentences are plainer than the schema's. */
function earlierProblems({ question, earlier }: Card): AnswerProblem[] {
  const misfits = earlier ? problemsIn(question, earlier) : [];
  return misfits.length > 0 ? misfits : (question.refused?.problems ?? []);
}

/** Why the tool asks again, for someone who may answer. */
export function refusalOf(card: Card): string | undefined {
  const { question, whoCan, earlier } = card;
  if (!question.refused || whoCan) return undefined;
  const why = describeProblems(question, earlierProblems(card));
  return `${earlier ? "Your answer" : "An earlier answer"} was not accepted. ${why}`;
}

/** The children are inside the form, since the script leaves a form with an id as it is. */
export const QuestionForm: FC<
  PropsWithChildren<{ action: string; card: Card; refused?: Refused }>
> = ({ action, card, refused, children }) => {
  const { question, whoCan, earlier } = card;
  const id = `form-${card.id}`;
  if (whoCan) {
    return (
      <form id={id} class="stack">
        {children}
        <p class="muted">{whoCan}</p>
      </form>
    );
  }

  const sent = refused && isFormOf(card, refused.form) ? refused.form : undefined;
  const misfits = sent ? problemsIn(question, contentIn(question, sent)) : [];
  const problems = misfits.length === 0 && earlier ? earlierProblems(card) : misfits;
  const alert =
    misfits.length > 0
      ? "Invalid answer. Correct what is marked below."
      : (refusalOf(card) ?? (sent && refused?.problem));
  const fields = fieldsOf(question);
  const accept = question.approvers && fields.length === 0 ? "Approve" : "Answer";
  return (
    // After Back, a browser would restore values by position, into another question's form.
    <form id={id} method="post" action={action} class="stack" autocomplete="off">
      {children}
      {alert && (
        <p class="problem" role="alert">
          {alert}
        </p>
      )}
      <input type="hidden" name="question" value={card.name} />
      <input type="hidden" name="wording" value={card.wording} />
      {fields.map((field, index) => (
        <FieldInput
          field={field}
          id={`${id}-${index}`}
          name={inputName(index)}
          values={
            sent?.getAll(inputName(index)) ??
            (earlier ? sentFor(field, earlier[field.name]) : defaultsOf(field))
          }
          problem={problems.find((problem) => problem.field === field.name)?.message}
          autofocus={sent !== undefined && problems[0]?.field === field.name}
        />
      ))}
      <div class="actions">
        {/* A link to one of our own pages needs no Done: that page resumes the task. */}
        {!question.link?.startsWith("/") && (
          <button type="submit" name="reply" value="accept" class="primary">
            {question.link ? "Done" : accept}
          </button>
        )}
        <button type="submit" name="reply" value="decline" formnovalidate>
          Decline
        </button>
      </div>
    </form>
  );
};
