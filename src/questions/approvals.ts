import { z } from "zod";
import { ADMIN_SCOPE, type Visitor } from "../auth/visitor.js";
import type { Database } from "../db/database.js";
import { LedgerError, parseInput, taskNotFound } from "../errors.js";
import { answerQuestion } from "../task/change.js";
import type { Answer, Question } from "../task/question.js";
import { ownerOf } from "../task/read.js";
import { type AskedAgain, awaitRefusal } from "./asked-again.js";
import { type Closed, describeClosed, findClosed } from "./closed.js";
import { checkAnswer } from "./form.js";
import {
  type Approval,
  type Approver,
  type Asked,
  findAsked,
  listApprovals,
  startedBy,
} from "./store.js";

const filter = z.strictObject({
  task: z.string().optional(),
  limit: z.coerce.number().int().min(1).max(500).default(100),
});

/** Undefined for the host, to whom every approval is open. */
export function approverOf(visitor: Visitor): Approver | undefined {
  return visitor.role === "host" ? undefined : visitor;
}

/** The open approvals that this visitor may answer, oldest first. `more` tells of later ones. */
export async function inboxOf(
  db: Database,
  visitor: Visitor,
  given: unknown,
): Promise<{ approvals: Approval[]; more: boolean }> {
  const { task, limit } = parseInput(filter, given, "filter");
  const approver = approverOf(visitor);
  const found = await listApprovals(db, { approver, task, limit: limit + 1 });
  return { approvals: found.slice(0, limit), more: found.length > limit };
}

/**
 * Records an answer, or throws why not: a `conflict` when it comes too late. `answerTo` is called
 * only for a visitor who may answer.
 */
export async function answerAs(
  db: Database,
  visitor: Visitor,
  id: string,
  name: string,
  answerTo: (question: Question) => unknown,
): Promise<Asked & { answer: Answer }> {
  const asked = await findAsked(db, id, name);
  const closed = await findClosed(db, id, name);
  await checkRight(db, visitor, asked ?? closed);
  if (closed) throw tooLate(closed);
  if (!asked) throw (await ownerOf(db, id)) === undefined ? taskNotFound() : tooLate(closed);

  const { question, taskId } = asked;
  const answer = checkAnswer(question, answerTo(question));
  const { actor, owner } = visitor;
  if (!(await answerQuestion(db, { id: taskId, actor }, question, answer, owner)))
    throw tooLate(await findClosed(db, id, name));
  return { ...asked, answer };
}

/** `answerAs` for a person, who is told if the tool's own schema soon refuses the answer. */
export async function answerAndHear(
  ...given: Parameters<typeof answerAs>
): Promise<AskedAgain | undefined> {
  const { taskId, question, answer } = await answerAs(...given);
  const hasFields = Object.keys(question.requestedSchema.properties).length > 0;
  if (answer.action !== "accept" || !hasFields) return undefined;
  return awaitRefusal(given[0], taskId, question.name);
}

/** What keeps a visitor from answering a question, if anything does. */
export function obstacleOf(
  { role, scopes }: Visitor,
  approvers: string | null,
  hasStarted: boolean,
): "scope" | "started" | undefined {
  if (role === "host") return undefined;
  if (approvers === null) return role === "approver" ? "scope" : undefined;
  if (role !== "vouched" && !scopes.includes(approvers)) return "scope";
  return hasStarted ? "started" : undefined;
}

async function checkRight(
  db: Database,
  visitor: Visitor,
  asked: Omit<Asked, "question"> | undefined,
): Promise<void> {
  const { role, owner } = visitor;
  const approvers = asked?.approvers ?? null;
  const started = asked && approvers ? await startedBy(db, owner, [asked.taskId]) : [];
  const obstacle = obstacleOf(visitor, approvers, started.length > 0);
  if (!obstacle) return;
  const refusal = (message: string) => new LedgerError("forbidden", message);
  if (obstacle === "started") {
    const why =
      asked?.owner === owner
        ? "This task is your own."
        : "You scheduled, started, retried or resumed this task, or one that it stems from.";
    throw refusal(`${why} Someone else with the scope ${approvers} must answer its question.`);
  }
  // The message is the same whether or not the task exists, so that it reveals nothing.
  throw refusal(
    role === "operator" || (asked?.owner === owner && approvers !== null)
      ? `Only a caller who has the scope ${approvers}, and did not start the task, can answer this question.`
      : `No question of that name waits for one of your scopes. To answer in an owner's place, you need a key with the scope ${ADMIN_SCOPE}.`,
  );
}

function tooLate(closed: Closed | undefined): LedgerError {
  if (!closed) return new LedgerError("conflict", "The task has no open question of that name.");
  const { outcome, answeredBy } = closed;
  const reasons: Partial<Record<typeof outcome, string>> = {
    answered: `${answeredBy} has already answered`,
    timed_out: "The question has timed out",
    withdrawn: "The task no longer asks this",
  };
  const why = reasons[outcome] ?? `The task is already ${outcome}`;
  const how = outcome === "answered" ? ` ${describeClosed(closed)}.` : "";
  return new LedgerError("conflict", `${why}, so this answer does not count.${how}`);
}
