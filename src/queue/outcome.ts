import { types } from "node:util";
import type { Database } from "../db/database.js";
import { persist } from "../db/persist.js";
import {
  hideSecrets,
  isNonRetryable,
  messageOf,
  messageWithCauses,
  NonRetryableError,
  type TaskError,
} from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { encodePayload } from "../task/payload.js";
import { RefusedError } from "../task/refused-error.js";
import { errorTextOf } from "../task/result.js";
import { ServerError } from "../task/server-error.js";
import { INTERNAL_ERROR, INVALID_PARAMS } from "../task/task.js";
import { fitText } from "../text.js";
import { checkResult, HANDED_OFF, type Tool } from "../tools/tool.js";
import {
  type ClaimedTask,
  createCompleter,
  diverge,
  type Failure,
  failAttempt,
  type HandBack,
  handBack,
  isLost,
  type Lease,
} from "./store.js";

/** How an attempt ends. The last two leave nothing to save. */
export type Outcome =
  | { kind: "completed"; resultJson: string; toolError: string | null }
  | ({ kind: "failed"; thrown: unknown } & Failure)
  | ({ kind: "handed back" } & HandBack)
  /** Its lease ran out. It is handed back if the database was away, and otherwise left to lapse. */
  | { kind: "interrupted"; byOutage: Promise<boolean> }
  | { kind: "diverged"; cause: string }
  | { kind: "parked" }
  | { kind: "lost" };

interface Circumstances {
  badArguments?: boolean;
  /** Another attempt would end the same way. */
  final?: boolean;
  /** A sentence for the end of the message. */
  reason?: string;
}

function ownFields(thrown: Error, fit: (text: string) => string): Partial<TaskError> | undefined {
  if (thrown instanceof RefusedError) return { refused: true };
  if (thrown instanceof ServerError) return { ...thrown.error, message: fit(thrown.error.message) };
}

export function failed(
  thrown: unknown,
  { maxStatusMessage }: Settings,
  { badArguments, final, reason }: Circumstances = {},
): Outcome {
  const fit = (text: string): string => {
    if (!reason) return fitText(text, maxStatusMessage);
    const start = fitText(
      text,
      Math.max(maxStatusMessage - reason.length - 2, maxStatusMessage / 2),
    );
    return fitText(`${start.replace(/\.?$/, ".")} ${reason}`, maxStatusMessage);
  };
  return {
    kind: "failed",
    thrown,
    error: {
      code: badArguments ? INVALID_PARAMS : INTERNAL_ERROR,
      message: fit(hideSecrets(messageOf(thrown))),
      ...(types.isNativeError(thrown) && ownFields(thrown, fit)),
    },
    detail: fit(messageWithCauses(thrown)),
    retryable: !(badArguments || final || isNonRetryable(thrown)),
  };
}

/** For what a handler has returned. */
export async function outcomeOf(
  tool: Tool,
  returned: unknown,
  settings: Settings,
): Promise<Outcome> {
  if (returned === HANDED_OFF) return { kind: "handed back", until: "outside" };
  try {
    const result = await checkResult(tool, returned);
    return {
      kind: "completed",
      resultJson: encodePayload(result, "The result", settings.maxResultSize) as string,
      toolError: result.isError ? fitText(errorTextOf(result), settings.maxStatusMessage) : null,
    };
  } catch (error) {
    return failed(error, settings);
  }
}

export function retryAfter(thrown: unknown, ms: number, { maxStatusMessage }: Settings): Outcome {
  const message = fitText(messageOf(thrown), maxStatusMessage);
  return { kind: "handed back", until: "retry_after", ms, message };
}

export type Ending =
  "completed" | "failed" | "refused" | "retrying" | "waiting" | "released" | "diverged" | "lost";

/** What workers and sweepers report to the metrics. */
export interface Activity {
  started(tool: string, waitedMs: number): void;
  ended(tool: string, ending: Ending, ranMs: number): void;
  leaseLapsed(tool: string): void;
}

interface Held extends Lease {
  task: ClaimedTask;
  lost: boolean;
}

export type SaveOutcome = (attempt: Held, outcome: Outcome) => Promise<Ending>;

const LOG_LINES: Record<Ending, ["info" | "warn", string]> = {
  completed: ["info", "task completed"],
  waiting: ["info", "task is waiting"],
  released: ["info", "task handed back"],
  retrying: ["warn", "attempt failed; the task will be retried"],
  failed: ["warn", "task failed"],
  refused: ["info", "task refused"],
  diverged: ["warn", "task diverged"],
  lost: ["info", "attempt dropped: the task has ended, or the lease is lost"],
};

/** The function returned never rejects, and keeps trying until the lease is known to be lost. */
export function createOutcomeSaver(db: Database, settings: Settings, log: Log): SaveOutcome {
  const complete = createCompleter(db);

  function write(attempt: Held, outcome: Outcome): Ending | Promise<Ending | undefined> {
    switch (outcome.kind) {
      case "completed":
        return complete({ lease: attempt, ...outcome });
      case "failed":
        return failAttempt(db, attempt, outcome);
      case "handed back":
        return handBack(db, attempt, outcome);
      case "interrupted":
        return outcome.byOutage.then((yes) => (yes ? handBack(db, attempt, {}) : "lost"));
      case "diverged":
        return diverge(db, attempt, outcome.cause);
      case "parked":
        return "waiting";
      case "lost":
        return "lost";
    }
  }

  async function save(attempt: Held, outcome: Outcome): Promise<Ending> {
    const ending = await persist(
      async () =>
        (await write(attempt, outcome)) ?? ((await isLost(db, attempt)) ? "lost" : undefined),
      () => !attempt.lost,
    );
    return ending ?? "lost";
  }

  return async (attempt, first) => {
    let outcome = first;
    const ending = await save(attempt, first).catch((error: unknown) => {
      const message = `The outcome cannot be saved: ${messageOf(error)}`;
      outcome = failed(new NonRetryableError(message), settings);
      return save(attempt, outcome).catch((): Ending => "lost");
    });
    const [level, line] = LOG_LINES[ending];
    if (log.isLevelEnabled(level)) {
      const { id: taskId, tool, attempt: number } = attempt.task;
      const cause =
        outcome.kind === "failed"
          ? { cause: outcome.error.message, err: outcome.thrown }
          : outcome.kind === "diverged" && { cause: outcome.cause };
      log[level]({ taskId, tool, attempt: number, ...cause }, line);
    }
    return ending;
  };
}
