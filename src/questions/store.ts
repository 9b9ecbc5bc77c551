// Reads questions for those who answer outside MCP: operators and approvers.

import { and, type Column, eq, not, or, type SQL, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskSteps, tasks } from "../db/schema/index.js";
import { approvals } from "../db/schema/views.js";
import { anyOf } from "../db/statement.js";
import { isTaskId } from "../task/id.js";
import type { Form, Question } from "../task/question.js";

export type Approval = Omit<typeof approvals.$inferSelect, "request"> & Form;

/** An open question for anyone, with the task that asks it. */
export type OpenQuestion = Omit<Approval, "approvers"> & { approvers: string | null };

export interface Approver {
  owner: string;
  scopes: string[];
}

interface ApprovalFilter {
  /** Those that this caller may answer. */
  approver?: Approver;
  /** Those of this task, and of the children that it waits for. */
  task?: string;
  limit: number;
}

/** The approvals that this caller may answer, or could have. */
export function isFor(
  { approvers, taskId }: { approvers: Column; taskId: Column },
  approver: Approver | undefined,
): SQL | undefined {
  return (
    approver &&
    and(
      anyOf(approvers, approver.scopes),
      not(sql`taskledger._has_started(${approver.owner}, ${taskId})`),
    )
  );
}

function withForm<Row extends { request: unknown }>({ request, ...row }: Row) {
  const { name: _, isOpened: _opened, ...form } = request as Question;
  return { ...row, ...(form as Form) };
}

/** Oldest first. */
export async function listApprovals(
  db: Database,
  { approver, task, limit }: ApprovalFilter,
): Promise<Approval[]> {
  if (task !== undefined && !isTaskId(task)) return [];
  const rows = await db.runLarge(
    build
      .select()
      .from(approvals)
      .where(
        and(
          isFor(approvals, approver),
          task ? or(eq(approvals.taskId, task), eq(approvals.rootId, task)) : undefined,
        ),
      )
      .orderBy(approvals.askedAt)
      .limit(limit),
  );
  return rows.map(withForm);
}

/** Those of a task, and of the children that it waits for. Oldest first. */
export async function listQuestions(
  db: Database,
  id: string,
  limit: number,
): Promise<OpenQuestion[]> {
  const { taskId, rootId, name, approvers, request } = taskSteps;
  const { tool, owner, parentStep, parentIndex } = tasks;
  const askedAt = sql<Date>`${taskSteps.createdAt}`.as("asked_at");
  const closesAt = sql<Date | null>`${taskSteps.wakeAt}`.as("closes_at");
  const oldest = sql`(select q.task_id, 'question', q.name from taskledger._questions(${id}::uuid) q
    order by q.created_at, q.task_id, q.name limit ${limit})`;
  const rows = await db.runLarge(
    build
      .select({
        ...{ taskId, rootId, name, approvers, request, askedAt, closesAt },
        ...{ tool, owner, parentStep, parentIndex },
      })
      .from(taskSteps)
      .innerJoin(tasks, eq(tasks.id, taskId))
      .where(
        sql`(${taskId}, ${taskSteps.kind}, ${name}) in ${oldest} and ${tasks.finishedAt} is null`,
      )
      .orderBy(taskSteps.createdAt, taskId, name),
  );
  return rows.map(withForm);
}

/** Which of these tasks the person owns, or had a part in starting. */
export async function startedBy(db: Database, person: string, ids: string[]): Promise<string[]> {
  const rows = await db.run(
    build
      .select({ id: tasks.id })
      .from(tasks)
      .where(and(anyOf(tasks.id, ids), sql`taskledger._has_started(${person}, ${tasks.id})`)),
  );
  return rows.map(({ id }) => id);
}

/** `name` is a question of the task, or `<child id>/<name>` for a child's question. */
export function isNamed(
  row: { taskId: Column; rootId: Column; name: Column },
  id: string,
  name: string,
): SQL | undefined {
  if (!isTaskId(id) || name.includes("\0")) return sql`false`;
  const [childId = "", ...rest] = name.split("/");
  const named = (task: string, own: string) => and(eq(row.taskId, task), eq(row.name, own));
  return or(
    named(id, name),
    isTaskId(childId) ? and(named(childId, rest.join("/")), eq(row.rootId, id)) : undefined,
  );
}

/** A question in any state, with the task that asks it. */
export interface Asked {
  taskId: string;
  owner: string;
  approvers: string | null;
  question: Question;
}

/** `name` is as for `isNamed`. */
export async function findAsked(
  db: Database,
  id: string,
  name: string,
): Promise<Asked | undefined> {
  const [row] = await db.runLarge(
    build
      .select({
        taskId: taskSteps.taskId,
        name: taskSteps.name,
        request: taskSteps.request,
        approvers: taskSteps.approvers,
        owner: tasks.owner,
      })
      .from(taskSteps)
      .innerJoin(tasks, eq(tasks.id, taskSteps.taskId))
      .where(and(eq(taskSteps.kind, "question"), isNamed(taskSteps, id, name))),
  );
  if (!row) return undefined;
  const { request, name: own, ...asked } = row;
  return {
    ...asked,
    question: { ...(request as Form), name: own, approvers: asked.approvers ?? undefined },
  };
}
