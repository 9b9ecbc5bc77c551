import { setTimeout as delay } from "node:timers/promises";
import type { Database } from "../db/database.js";
import {
  isNonRetryable,
  isOutage,
  messageOf,
  messageWithCauses,
  NonRetryableError,
} from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { INTERNAL_ERROR, INVALID_PARAMS } from "../task/task.js";
import { fitText } from "../text.js";
import { type Attempt, OUTAGE_RETRY_MS } from "./attempt.js";
import type { Failure, HandBack } from "./store.js";
import { createCompleter, failAttempt, handBack, lostLeases } from "./store.js";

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

export type Ending = "completed" | "failed" | "retrying" | "waiting" | "released" | "lost";

/** What workers and sweepers tell whoever counts. */
export interface Activity {
  started(tool: string, waitedMs: number): void;
  ended(tool: string, ending: Ending, ranMs: number): void;
  leaseLapsed(tool: string): void;
}

export type SaveOutcome = (attempt: Attempt, outcome: Outcome) => Promise<Ending>;

const LOG_LINES: Record<Ending, ["info" | "warn", string]> = {
  completed: ["info", "task completed"],
  waiting: ["info", "task is waiting"],
  released: ["info", "task handed back"],
  retrying: ["warn", "attempt failed; the task will be retried"],
  failed: ["warn", "task failed"],
  lost: ["info", "attempt dropped: the task has ended, or the lease is lost"],
};

/** The function returned never rejects, and keeps trying for as long as the lease may hold. */
export function createOutcomeSaver(db: Database, settings: Settings, log: Log): SaveOutcome {
  const complete = createCompleter(db);

  function write(attempt: Attempt, outcome: Outcome): Ending | Promise<Ending | undefined> {
    switch (outcome.kind) {
      case "completed":
        return complete({ lease: attempt, ...outcome });
      case "failed":
        return failAttempt(db, attempt, outcome);
      case "handed back":
        return handBack(db, attempt, outcome);
      case "parked":
        return "waiting";
      case "lost":
        return "lost";
    }
  }

  return async (attempt, first) => {
    let outcome = first;
    let ending: Ending | undefined;
    for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, OUTAGE_RETRY_MS)) {
      try {
        ending = await write(attempt, outcome);
        if (!ending && (await lostLeases(db, [attempt])).length > 0) ending = "lost";
      } catch (error) {
        if (!isOutage(error)) {
          if (outcome !== first) ending = "lost";
          outcome = failed(
            new NonRetryableError(`The outcome cannot be saved: ${messageOf(error)}`),
            settings,
          );
        }
      }
      if (ending || performance.now() > attempt.heldUntil) break;
      await delay(pauseMs);
    }

    ending ??= "lost";
    const [level, line] = LOG_LINES[ending];
    if (log.isLevelEnabled(level)) {
      const { id: taskId, tool, attempt: number } = attempt.task;
      const cause = outcome.kind === "failed" && {
        cause: outcome.error.message,
        err: outcome.thrown,
      };
      log[level]({ taskId, tool, attempt: number, ...cause }, line);
    }
    return ending;
  };
}
