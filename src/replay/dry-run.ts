// Replays a task in this process's code, to see whether that fits. It runs no step and writes
// nothing.

import { Attempt, type Host } from "../queue/attempt.js";
import type { Outcome } from "../queue/outcome.js";
import type { TaskLogger } from "../tools/context.js";
import type { QueuedTool } from "../tools/tool.js";
import { callHandler } from "./context.js";
import type { Replayable } from "./diverged.js";
import type { Entry } from "./entry.js";
import { Run, type Shared } from "./run.js";

const ignore = (): void => {};
const refuse = (): never => {
  throw new Error("A dry run writes nothing");
};
const SHARED: Shared = {
  invoke: callHandler,
  writeJournal: async () => true,
  writeLogs: refuse,
  renewLive: refuse,
  get defaultRetry() {
    return refuse();
  },
};

export type DryHost = Pick<Host, "db" | "settings" | "tools" | "log">;

export class DryRun extends Run {
  override readonly isDry = true;

  constructor(
    tool: QueuedTool,
    attempt: Attempt,
    private readonly task: Replayable,
  ) {
    super(SHARED, tool, attempt);
  }

  /** What follows the last stored outcome may be new, and must not run. */
  stopsBefore(_last: Entry): boolean {
    return this.task.strayed === null;
  }

  override get logger(): TaskLogger {
    return { debug: ignore, info: ignore, warn: ignore, error: ignore };
  }

  override warn(): void {}

  /** Frees its timers. `ctx.signal` stays as it is, since the real task goes on. */
  override ended(): undefined {
    this.driver.abort(new Error("The dry run has ended"));
  }

  /** Code that went on while parked will do so again, unless it now makes a call at that point. */
  override replayed(callsAnew: boolean): void {
    const { strayed: cause } = this.task;
    const outcome = cause && !callsAnew ? ({ kind: "diverged", cause } as const) : undefined;
    this.attempt.end(outcome ?? { kind: "parked" });
  }
}

/** Runs what `make` returns until its attempt ends, or `signal` aborts. */
export async function runDry(
  { db, settings, tools, log }: DryHost,
  task: Replayable,
  make: (attempt: Attempt) => DryRun,
  signal: AbortSignal,
): Promise<Outcome> {
  let giveUp = ignore;
  const outcome = await new Promise<Outcome>((resolve) => {
    const host: Host = {
      ...{ db, settings, tools, log, stopped: false },
      progress: { report: ignore, flush: async () => {} },
      timeLimit: () => ignore,
      ended({ execution }, how) {
        execution?.ended(how);
        resolve(how);
      },
    };
    const attempt = new Attempt(task, "", 0, Infinity, host);
    const cause = `${task.tool} did not get through its replay in time. It awaits something outside a step.`;
    giveUp = () => attempt.end({ kind: "diverged", cause });
    signal.addEventListener("abort", giveUp);
    attempt.execution = make(attempt);
    if (signal.aborted) giveUp();
    else attempt.execution.execute(attempt);
  });
  signal.removeEventListener("abort", giveUp);
  return outcome;
}

/** A task that fails for another reason than its code, such as the database, has not been shown to fit. */
export function causeOf(outcome: Outcome): string | undefined {
  if (outcome.kind === "diverged") return outcome.cause;
  return outcome.kind === "failed" ? outcome.error.message : undefined;
}
