// Changes to one task by someone other than its worker.

import { and, eq, gt, isNull, or, type SQL, sql } from "drizzle-orm";
import { asActor } from "../db/actor.js";
import { build, type Database } from "../db/database.js";
import { type Transaction, valueIn } from "../db/host-transaction.js";
import { tasks } from "../db/schema/index.js";
import { taskNotFound } from "../errors.js";
import type { Settings } from "../settings.js";
import { fitText } from "../text.js";
import { isTaskId } from "./id.js";
import { encodePayload } from "./payload.js";
import type { Answer, Question } from "./question.js";
import { errorTextOf } from "./result.js";
import type { StatusChange } from "./task.js";

/** With an owner, only a task that this owner can see. Without, any task that has a row. */
export interface Target {
  id: string;
  owner?: string;
  actor: string;
}

/** A task's row, if the target's owner can see it. */
function isTarget({ id, owner }: Omit<Target, "actor">): SQL | undefined {
  const unexpired = or(isNull(tasks.expiresAt), gt(tasks.expiresAt, sql`now()`));
  return and(
    eq(tasks.id, id),
    owner === undefined ? undefined : and(eq(tasks.owner, owner), unexpired),
  );
}

/** Evaluates `call` as the actor, if there is such a task. */
async function change<Value>(db: Database, target: Target, call: SQL): Promise<Value> {
  if (!isTaskId(target.id)) throw taskNotFound();
  const value = asActor<Value>(target.actor, call).as("value");
  const [row] = await db.run(build.select({ value }).from(tasks).where(isTarget(target)));
  if (!row) throw taskNotFound();
  return row.value;
}

// Each of these returns false when the task had already finished.

export function cancelTask(db: Database, target: Target): Promise<boolean> {
  return change(db, target, sql`taskledger.cancel(id)`);
}

export function completeTask(db: Database, target: Target, resultJson: string): Promise<boolean> {
  return change(db, target, sql`taskledger.complete(id, ${resultJson}::text::json)`);
}

type Limits = Pick<Settings, "maxResultSize" | "maxStatusMessage">;

/** For external work, which reports how it is going. */
export async function changeStatus(
  db: Database,
  target: Target,
  to: StatusChange,
  limits: Limits,
): Promise<boolean> {
  return change(db, target, statusChange(to, limits));
}

/** The call that makes the change, to the task in the row. A failed result is its own message. */
export function statusChange(
  { status, message, result }: StatusChange,
  { maxResultSize, maxStatusMessage }: Limits = {
    maxResultSize: Infinity,
    maxStatusMessage: Infinity,
  },
): SQL {
  const cause = message ?? (status === "failed" && result?.content && errorTextOf(result));
  const fitted = typeof cause === "string" ? fitText(cause, maxStatusMessage) : null;
  const resultJson = encodePayload(result, "The result", maxResultSize) ?? null;
  return sql`taskledger._change_status(id, ${status}, ${fitted}, ${resultJson}::text::json)`;
}

/** Also false when a signal of that name has come before, or its wait has timed out. */
export async function signalTask(
  db: Database,
  target: Target,
  name: string,
  valueJson: string,
  transaction?: Transaction,
): Promise<boolean> {
  const call = sql`taskledger.signal(id, ${name}, ${valueJson}::text::json)`;
  if (!transaction) return change(db, target, call);
  // A missing task gives null and no SQL error, which would abort the caller's transaction.
  const ofTask = sql<boolean | null>`(
    select ${asActor(target.actor, call)} from ${tasks} where ${isTarget(target)})`;
  const sent = isTaskId(target.id) ? await valueIn(transaction, ofTask) : null;
  if (sent === null) throw taskNotFound();
  return sent;
}

/**
 * Also false when the question is not open. The caller has checked that the actor may answer it.
 * `by` is the name that the handler gets, where that is not the actor's.
 */
export function answerQuestion(
  db: Database,
  target: Target,
  { name, approvers }: Pick<Question, "name" | "approvers">,
  answer: Answer,
  by?: string,
): Promise<boolean> {
  const value = JSON.stringify(answer);
  const call = sql`taskledger._answer(id, ${name}, ${value}::text::json, ${approvers ?? null}, ${by ?? null})`;
  return change(db, target, call);
}

/** Throws when the task has finished, or its inbox is full. */
export async function enqueueMessage(
  db: Database,
  target: Target,
  json: string,
  key: string | undefined,
): Promise<void> {
  await change(
    db,
    target,
    sql`taskledger._enqueue_message(id, ${json}::text::json, ${key ?? null})`,
  );
}

/** Also false when the task has not diverged. */
export function proceedTask(db: Database, target: Target): Promise<boolean> {
  return change(db, target, sql`taskledger.proceed(id)`);
}

export interface Retry {
  resume: boolean;
  /** The step or wait from which a resume starts again. */
  from?: string;
}

/** Returns the id of the new task. */
export function retryTask(db: Database, target: Target, { resume, from }: Retry): Promise<string> {
  return change(db, target, sql`taskledger.retry(id, ${resume}::boolean, ${from ?? null}::text)`);
}

/** Returns an earlier retry of the same sort, if there is one. */
export function retryTaskOnce(db: Database, target: Target, retry: Retry): Promise<string> {
  const { resume, from = null } = retry;
  return change(db, target, sql`taskledger._retry(id, ${resume}::boolean, true, ${from}::text)`);
}
