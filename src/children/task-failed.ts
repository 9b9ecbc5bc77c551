import type { TaskStatus } from "../db/schema/statuses.js";

/** A child task has failed, was cancelled, or returned an error result. */
export class TaskFailedError extends Error {
  override name = "TaskFailedError";

  constructor(
    message: string,
    readonly taskId: string,
    /** "completed" stands for an error result. */
    readonly status: TaskStatus,
  ) {
    super(message);
  }
}
