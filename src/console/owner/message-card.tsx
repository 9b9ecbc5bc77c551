// A message from a task's owner, who should not have to write JSON where the schema allows a form.
import { randomUUID } from "node:crypto";
import type { FC } from "hono/jsx";
import { isNonRetryable } from "../../errors.js";
import type { Taken } from "../../messages/messages.js";
import { readMessage } from "../../messages/typed.js";
import { defaultsOf, FieldInput } from "../../questions/field-input.js";
import { type Field, fieldsOf } from "../../questions/fields.js";
import { formOf } from "../../questions/form.js";
import { problemsIn } from "../../questions/problems.js";
import type { AnswerProblem, Form } from "../../task/question.js";
import type { AnySchema } from "../../tools/schema/schema.js";
import { contentIn, inputName, type Refused } from "../question-form.js";
import { typedIn } from "../task/message-form.js";

/** None unless the schema is a flat object, as a question's is. */
function formFor(schema: Taken["schema"]): Form | undefined {
  if (schema.type !== "object") return undefined;
  try {
    return formOf("message", { message: "", schema: schema as AnySchema });
  } catch (error) {
    if (isNonRetryable(error)) return undefined;
    throw error;
  }
}

function fieldsIn(schema: Taken["schema"]): Field[] {
  const form = formFor(schema);
  return form ? fieldsOf(form) : [];
}

/** The only field, if it is free text. One box then takes that text, or the whole message as JSON. */
function soleText([field, ...others]: Field[]): Field | undefined {
  const isText = field?.type === "string" && !field.choices && !field.format;
  return isText && others.length === 0 ? field : undefined;
}

export function messageIn({ schema }: Taken, form: URLSearchParams): unknown {
  const asked = formFor(schema);
  const fields = asked ? fieldsOf(asked) : [];
  const sole = soleText(fields);
  if (asked && fields.length > 0 && !sole) return contentIn(asked, form);
  const typed = typedIn(form);
  if (schema.type === "string") return typed;
  return sole && !typed.startsWith("{") ? { [sole.name]: typed } : readMessage(typed);
}

/**
 * Problems worded as for a question's form. Raw JSON and refinements get the schema's own errors.
 */
function misfitsIn(schema: Taken["schema"], sent: URLSearchParams): AnswerProblem[] {
  const isText = schema.type === "string";
  const asked = formFor(isText ? { type: "object", properties: { message: schema } } : schema);
  if (!asked) return [];
  if (!sent.has("message")) return problemsIn(asked, contentIn(asked, sent));
  const typed = typedIn(sent);
  const [field] = fieldsOf(asked);
  return field && (isText || !typed.startsWith("{"))
    ? problemsIn(asked, { [field.name]: typed })
    : [];
}

function reasonFor(schema: Taken["schema"], { form, problem }: Refused): string {
  const [first] = misfitsIn(schema, form);
  if (!first) return problem;
  return `Invalid message. ${form.has("message") ? first.message : "Correct what is marked below."}`;
}

export const MessageCard: FC<Taken & { action: string; unsent?: Refused }> = ({
  action,
  schema,
  missingScopes,
  unsent,
}) => (
  <section id="send">
    <h2>Send a message</h2>
    {missingScopes.length > 0 ? (
      <p class="muted">That needs scopes which you lack: {missingScopes.join(", ")}</p>
    ) : (
      <form
        id="message"
        method="post"
        action={action}
        class="stack"
        autocomplete="off"
        data-repeats
      >
        <input type="hidden" name="token" value={randomUUID()} />
        {unsent && (
          <p class="problem" role="alert">
            {reasonFor(schema, unsent)}
          </p>
        )}
        <Controls schema={schema} sent={unsent?.form} />
        <div class="actions">
          <button type="submit">Send</button>
        </div>
      </form>
    )}
  </section>
);

const Controls: FC<{ schema: Taken["schema"]; sent?: URLSearchParams }> = ({ schema, sent }) => {
  const fields = fieldsIn(schema);
  if (fields.length > 0 && !soleText(fields)) {
    const misfits = sent ? misfitsIn(schema, sent) : [];
    return (
      <>
        {fields.map((field, index) => (
          <FieldInput
            field={field}
            id={`message-${index}`}
            name={inputName(index)}
            values={sent?.getAll(inputName(index)) ?? defaultsOf(field)}
            problem={misfits.find((each) => each.field === field.name)?.message}
            autofocus={false}
          />
        ))}
      </>
    );
  }
  const { $schema: _, ...shown } = schema;
  return (
    <>
      <label>
        Message
        <textarea name="message" rows={2} required>{`\n${sent?.get("message") ?? ""}`}</textarea>
      </label>
      {fields.length === 0 && schema.type !== "string" && (
        <details>
          <summary>It takes JSON that fits this schema</summary>
          <pre>{JSON.stringify(shown, null, 2)}</pre>
        </details>
      )}
    </>
  );
};
