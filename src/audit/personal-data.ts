// Where a person's name is kept, apart from their own tasks and the history. A table whose rows go
// with their task by cascade needs no line here.

/** Tables with an `owner` column. Their rows are deleted first, so that they start no more tasks. */
export const OWNED_TABLES: string[] = ["api_keys", "schedules"];

/** Columns that name who acted on a task, which may be someone else's. They become "erased". */
export const ACTOR_COLUMNS: { table: string; column: string; taskId: string }[] = [
  { table: "tasks", column: "created_by", taskId: "id" },
  { table: "task_steps", column: "settled_by", taskId: "task_id" },
];

/** An owner may have one of these names too, and then the actor is not that owner. */
const OWN_ACTORS = [
  "sweeper",
  "library",
  "task-store",
  "cli",
  "sql",
  "onFailure",
  "scheduler",
  "erased",
];

/** The names under which an owner acts. */
export function actorsOf(owner: string): string[] {
  return [`operator:${owner}`, `library:${owner}`, ...(OWN_ACTORS.includes(owner) ? [] : [owner])];
}
