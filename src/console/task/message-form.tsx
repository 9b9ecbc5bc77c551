import { createHash, randomUUID } from "node:crypto";
import type { FC } from "hono/jsx";
import type { StepLine } from "../../operator/past.js";

/** A message that was refused, to be shown again with the reason. */
export interface Unsent {
  typed: string;
  problem: string;
}

/** Browsers send each line break as CRLF. */
export function typedIn(form: URLSearchParams): string {
  return (form.get("message") ?? "").replaceAll("\r\n", "\n");
}

/** A form whose reply was lost keeps its token, so what was typed is part of its idempotency key. */
export function sendKeyOf(form: URLSearchParams): string | undefined {
  return form.get("token") ? createHash("sha256").update(form.toString()).digest("hex") : undefined;
}

/** Collapsed until the task has waited for a message, since most tasks never do. */
export const MessageForm: FC<{ action: string; steps: StepLine[]; unsent?: Unsent }> = ({
  action,
  steps,
  unsent,
}) => (
  <section id="send">
    <form id="message" method="post" action={action} autocomplete="off" data-repeats>
      <input type="hidden" name="token" value={randomUUID()} />
      <details open={unsent !== undefined || steps.some(({ kind }) => kind === "message")}>
        <summary>Send a message</summary>
        <div class="stack">
          {unsent && (
            <p class="problem" role="alert">
              {unsent.problem}
            </p>
          )}
          <label>
            Message <small class="muted">JSON or plain text</small>
            <textarea name="message" rows={2} required>{`\n${unsent?.typed ?? ""}`}</textarea>
          </label>
          <div class="actions">
            <button type="submit">Send</button>
          </div>
        </div>
      </details>
    </form>
  </section>
);
