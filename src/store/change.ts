// Changes to one task by someone other than its worker.
import { taskNotFound } from "../task/errors.js";
import { isTaskId } from "../task/id.js";
import type { Answer } from "../task/question.js";
import type { Database } from "./database.js";

/** With an owner, only a task that this owner can see. Without, any task that has a row. */
export interface Target {
  id: string;
  owner?: string;
  actor: string;
}

/** Evaluates `call`, whose own parameters start at $4, as the actor. */
async function change<Value>(
  db: Database,
  { id, owner, actor }: Target,
  call: string,
  params: unknown[] = [],
): Promise<Value> {
  if (!isTaskId(id)) throw taskNotFound();
  const [row] = await db.query<{ value: Value }>(
    `select ${call} as value from taskledger.tasks t
     where t.id = $1
       and ($2::text is null or (t.owner = $2 and (t.expires_at is null or t.expires_at > now())))
       and set_config('taskledger.actor', $3, true) is not null`,
    [id, owner ?? null, actor, ...params],
  );
  if (!row) throw taskNotFound();
  return row.value;
}

// Each of these returns false when the task had already finished.

export function cancelTask(db: Database, target: Target): Promise<boolean> {
  return change(db, target, "taskledger.cancel(t.id)");
}

export function completeTask(db: Database, target: Target, resultJson: string): Promise<boolean> {
  return change(db, target, "taskledger.complete(t.id, $4::text::json)", [resultJson]);
}

export function failTask(
  db: Database,
  target: Target,
  message: string | null,
  resultJson: string | null = null,
): Promise<boolean> {
  return change(db, target, "taskledger._end_task(t.id, 'failed', $4, $5::text::json)", [
    message,
    resultJson,
  ]);
}

export function setStatus(
  db: Database,
  target: Target,
  status: "working" | "input_required",
  message: string | null,
): Promise<boolean> {
  return change(db, target, "taskledger._set_status(t.id, $4, $5)", [status, message]);
}

/** Also false when a signal of that name has come before, or its wait has timed out. */
export function signalTask(
  db: Database,
  target: Target,
  name: string,
  valueJson: string,
): Promise<boolean> {
  return change(db, target, "taskledger.signal(t.id, $4, $5::text::json)", [name, valueJson]);
}

/** Also false when the question is not open. */
export function answerQuestion(
  db: Database,
  target: Target,
  name: string,
  answer: Answer,
): Promise<boolean> {
  return change(db, target, "taskledger._settle(t.id, 'question', $4, $5::text::json)", [
    name,
    JSON.stringify(answer),
  ]);
}

/** Returns the id of the new task. */
export function retryTask(db: Database, target: Target): Promise<string> {
  return change(db, target, "taskledger.retry(t.id)");
}
