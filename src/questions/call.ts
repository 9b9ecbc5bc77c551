// The question that asks for the approval of a call to a tool.
import type { Answer, Form } from "../task/question.js";
import type { ElicitRequest } from "../tools/context.js";
import { HIDDEN } from "./exact.js";

export type CallRequest = ElicitRequest & { call: Pick<Form, "prompt" | "arguments"> };

/** The message has the arguments too, for programs that show an approver nothing else. */
export function callForm(prompt: string, args: unknown): CallRequest {
  return {
    message: `${prompt}\n${visibleJson(args)}`,
    schema: { type: "object", properties: {} },
    call: { prompt, arguments: args },
  };
}

/** The form has no fields, but whoever answers { "approve": false } means no. */
export function isYes({ action, content }: Answer): boolean {
  return action === "accept" && !Object.values(content ?? {}).includes(false);
}

function visibleJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(HIDDEN, (found) =>
    found.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
}
