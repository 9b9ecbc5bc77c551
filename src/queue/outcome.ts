import { isNonRetryable, messageOf, messageWithCauses } from "../errors.js";
import type { Settings } from "../settings.js";
import { INTERNAL_ERROR, INVALID_PARAMS } from "../task/task.js";
import { fitText } from "../text.js";
import type { Failure, HandBack } from "./finish.js";

/** How an attempt ends. The last two leave nothing to save. */
export type Outcome =
  | { kind: "completed"; resultJson: string; toolError: string | null }
  | ({ kind: "failed"; thrown: unknown } & Failure)
  | ({ kind: "handed back" } & HandBack)
  | { kind: "parked" }
  | { kind: "lost" };

export function failed(
  thrown: unknown,
  { maxStatusMessage }: Settings,
  { badArguments = false, final = false } = {},
): Outcome {
  return {
    kind: "failed",
    thrown,
    error: {
      code: badArguments ? INVALID_PARAMS : INTERNAL_ERROR,
      message: fitText(messageOf(thrown), maxStatusMessage),
    },
    detail: fitText(messageWithCauses(thrown), maxStatusMessage),
    retryable: !(badArguments || final || isNonRetryable(thrown)),
  };
}

export function retryAfter(thrown: unknown, ms: number, { maxStatusMessage }: Settings): Outcome {
  const message = fitText(messageOf(thrown), maxStatusMessage);
  return { kind: "handed back", until: "retry_after", ms, message };
}
