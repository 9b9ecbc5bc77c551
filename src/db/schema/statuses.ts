// Kept apart from the table, so that the CLI can use these without loading Drizzle.

export const TASK_STATUSES = [
  "working",
  "input_required",
  "completed",
  "failed",
  "cancelled",
] as const;

export type TaskStatus = (typeof TASK_STATUSES)[number];

export const UNDO_STATES = ["undoing", "undone", "failed"] as const;
