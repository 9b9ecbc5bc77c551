// A message from a task's owner, who should not have to write JSON where the schema allows a form.
import { randomUUID } from "node:crypto";
import type { FC } from "hono/jsx";
import { isNonRetryable } from "../../errors.js";
import type { Taken } from "../../messages/messages.js";
import { readMessage } from "../../messages/typed.js";
import { defaultsOf, FieldInput, valueIn } from "../../questions/field-input.js";
import { type Field, fieldsOf } from "../../questions/fields.js";
import { formOf } from "../../questions/form.js";
import type { AnySchema } from "../../tools/schema/schema.js";
import type { Refused } from "../question-form.js";
import { typedIn } from "../task/message-form.js";

/** None unless the schema is a flat object, as a question's is. */
function fieldsIn(schema: Taken["schema"]): Field[] {
  if (schema.type !== "object") return [];
  try {
    return fieldsOf(formOf("message", { message: "", schema: schema as AnySchema }));
  } catch (error) {
    if (isNonRetryable(error)) return [];
    throw error;
  }
}

/** The only field, if it is free text. One box then takes that text, or the whole message as JSON. */
function soleText([field, ...others]: Field[]): Field | undefined {
  const isText = field?.type === "string" && !field.choices && !field.format;
  return isText && others.length === 0 ? field : undefined;
}

export function messageIn({ schema }: Taken, form: URLSearchParams): unknown {
  const fields = fieldsIn(schema);
  const sole = soleText(fields);
  if (fields.length > 0 && !sole) {
    return Object.fromEntries(
      fields.map((field, index) => [field.name, valueIn(field, form.getAll(`field${index}`))]),
    );
  }
  const typed = typedIn(form);
  if (schema.type === "string") return typed;
  return sole && !typed.startsWith("{") ? { [sole.name]: typed } : readMessage(typed);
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
            {unsent.problem}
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
    return (
      <>
        {fields.map((field, index) => (
          <FieldInput
            field={field}
            id={`message-${index}`}
            name={`field${index}`}
            values={sent?.getAll(`field${index}`) ?? defaultsOf(field)}
            problem={undefined}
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
