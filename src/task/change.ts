// Changes to one task by someone other than its worker.

import type { Queryable } from "../db/driver.js";
import { taskNotFound } from "../errors.js";
import { fitText } from "../text.js";
import { isTaskId } from "./id.js";
import { encodePayload } from "./payload.js";
import type { Answer, Question } from "./question.js";
import { errorTextOf } from "./result.js";
import { isFinal, type StatusChange } from "./task.js";

/** With an owner, only a task that this owner can see. Without, any task that has a row. */
export interface Target {
  id: string;
  owner?: string;
  actor: string;
}

/** Evaluates `call`, whose own parameters start at $4, as the actor. */
async function change<Value>(
  db: Queryable,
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

export function cancelTask(db: Queryable, target: Target): Promise<boolean> {
  return change(db, target, "taskledger.cancel(t.id)");
}

export function completeTask(db: Queryable, target: Target, resultJson: string): Promise<boolean> {
  return change(db, target, "taskledger.complete(t.id, $4::text::json)", [resultJson]);
}

const NO_LIMITS = { maxResultSize: Infinity, maxStatusMessage: Infinity };

/** For external work, which reports how it is going. */
export async function changeStatus(
  db: Queryable,
  target: Target,
  { status, message, result }: StatusChange,
  { maxResultSize, maxStatusMessage } = NO_LIMITS,
): Promise<boolean> {
  const cause = message ?? (status === "failed" && result?.content && errorTextOf(result));
  const fitted = typeof cause === "string" ? fitText(cause, maxStatusMessage) : null;
  if (status === "cancelled" && fitted === null) return cancelTask(db, target);
  if (!isFinal(status))
    return change(db, target, "taskledger._set_status(t.id, $4, $5)", [status, fitted]);
  return change(db, target, "taskledger._end_task(t.id, $4, $5, $6::text::json)", [
    status,
    fitted,
    encodePayload(result, "The result", maxResultSize) ?? null,
  ]);
}

/** Also false when a signal of that name has come before, or its wait has timed out. */
export function signalTask(
  db: Queryable,
  target: Target,
  name: string,
  valueJson: string,
): Promise<boolean> {
  return change(db, target, "taskledger.signal(t.id, $4, $5::text::json)", [name, valueJson]);
}

/** Also false when the question is not open. */
export function answerQuestion(
  db: Queryable,
  target: Target,
  name: string,
  answer: Answer,
): Promise<boolean> {
  return change(db, target, "taskledger._settle(t.id, 'question', $4, $5::text::json)", [
    name,
    JSON.stringify(answer),
  ]);
}

/** `approvers` is the question's scope, under which the caller has been found fit to answer. */
export function answerQuestionAs(
  db: Queryable,
  target: Target,
  { name, approvers }: Question,
  answer: Answer,
  by: string,
): Promise<boolean> {
  const call = "taskledger._answer(t.id, $4, $5::text::json, $6, $7)";
  return change(db, target, call, [name, JSON.stringify(answer), approvers ?? null, by]);
}

/** Throws when the task has finished, or its inbox is full. */
export async function enqueueMessage(db: Queryable, target: Target, json: string): Promise<void> {
  await change(db, target, "taskledger._enqueue_message(t.id, $4::text::json)", [json]);
}

/** Returns the id of the new task. */
export function retryTask(db: Queryable, target: Target, resume: boolean): Promise<string> {
  return change(db, target, "taskledger.retry(t.id, $4::boolean)", [resume]);
}

/** Returns an earlier retry of the same sort, if there is one. */
export function retryTaskOnce(db: Queryable, target: Target, resume: boolean): Promise<string> {
  return change(db, target, "taskledger._retry(t.id, $4::boolean, once => true)", [resume]);
}
