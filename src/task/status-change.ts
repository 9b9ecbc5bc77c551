import { fitText } from "../text.js";
import { encodePayload } from "./payload.js";
import { errorTextOf } from "./result.js";
import type { StatusChange } from "./task.js";

const NO_LIMITS = { maxResultSize: Infinity, maxStatusMessage: Infinity };

/** A change's message and result as the database takes them. A failed result is its own message. */
export function encodeChange(
  { status, message, result }: StatusChange,
  { maxResultSize, maxStatusMessage } = NO_LIMITS,
): { message: string | null; resultJson: string | null } {
  const cause = message ?? (status === "failed" && result?.content && errorTextOf(result));
  return {
    message: typeof cause === "string" ? fitText(cause, maxStatusMessage) : null,
    resultJson: encodePayload(result, "The result", maxResultSize) ?? null,
  };
}
