// What an operator reads. The same views answer in psql.

import { and, desc, eq, notInArray, sql } from "drizzle-orm";
import { z } from "zod";
import { readTree, type TreeNode } from "../children/tree.js";
import { build, type Database } from "../db/database.js";
import { taskEvents, taskSteps, tasks } from "../db/schema/index.js";
import { BOOKKEEPING } from "../db/schema/steps.js";
import { taskOverview as overview } from "../db/schema/views.js";
import { type FileSummary, listFiles } from "../files/store.js";
import { readLogs, type TaskLog } from "../logs/store.js";
import { decodeCursor, encodeCursor } from "../task/cursor.js";
import { isTaskId } from "../task/id.js";
import type { Question } from "../task/question.js";
import { isFinal, type Page } from "../task/task.js";
import { taskFilter } from "./filter.js";
import { findTasks } from "./find.js";
import { readUsage, type TokenUsage } from "./usage.js";
import type { Match } from "./search.js";

export type TaskSummary = typeof overview.$inferSelect;
export type TaskEvent = typeof taskEvents.$inferSelect;
export type TaskStep = typeof taskSteps.$inferSelect;

const RETRIES_LISTED = 100;

export interface TaskRetry extends Pick<typeof tasks.$inferSelect, "id" | "status" | "isError"> {
  resumed: boolean;
}

/** A task without its steps and history, which have no limit in length. */
export interface CurrentTask
  extends TaskSummary,
    Pick<
      typeof tasks.$inferSelect,
      "arguments" | "result" | "error" | "priority" | "deadlineAt" | "expiresAt" | "undoClosed"
    > {
  /** Those that can be answered now. */
  questions: Question[];
  retries: TaskRetry[];
  tree: TreeNode[];
  files: FileSummary[];
  usage: TokenUsage | null;
}

export interface TaskDetail extends CurrentTask {
  steps: TaskStep[];
  history: TaskEvent[];
  logs: TaskLog[];
}

export const listOptions = taskFilter.extend({
  limit: z.coerce.number<number | string>().int().min(1).max(500).optional(),
  cursor: z.string().optional(),
});

export interface TaskList extends Page<TaskSummary & { matched?: Match }> {
  /** If a search timed out, the creation time that it had reached. `nextCursor` continues it. */
  searchedTo?: Date;
}

export async function listSummaries(
  db: Database,
  { limit = 50, cursor, ...filter }: z.output<typeof listOptions>,
): Promise<TaskList> {
  const search = { filter, from: "newest", after: decodeCursor(cursor), limit: limit + 1 } as const;
  const { ids, stoppedAt } = await findTasks(db, search);
  const listed = sql`${overview.id} = any (${sql.param(ids.slice(0, limit))}::text[]::uuid[])`;
  const tasks = await db.run(
    build.select().from(overview).where(listed).orderBy(desc(overview.id)),
  );
  if (stoppedAt)
    return { tasks, nextCursor: encodeCursor(stoppedAt.id), searchedTo: stoppedAt.createdAt };
  const last = ids.length > limit && ids[limit - 1];
  return last ? { tasks, nextCursor: encodeCursor(last) } : { tasks };
}

export async function readCurrent(db: Database, id: string): Promise<CurrentTask | undefined> {
  if (!isTaskId(id)) return undefined;
  // The summary is read first, so that the other fields are never older than its status.
  const [summary] = await db.run(build.select().from(overview).where(eq(overview.id, id)));
  if (!summary) return undefined;
  const { result, error, priority, expiresAt, undoClosed } = tasks;
  const deadlineAt = sql<Date | null>`taskledger._present_deadline(tasks)`.as("deadline_at");
  const [[payloads], questions, retries, tree, files, usage] = await Promise.all([
    db.runLarge(
      build
        .select({
          arguments: tasks.arguments,
          result,
          error,
          priority,
          deadlineAt,
          expiresAt,
          undoClosed,
        })
        .from(tasks)
        .where(eq(tasks.id, id)),
    ),
    isFinal(summary.status)
      ? []
      : db.value<Question[]>("taskledger._question_forms($1, true)", [id]),
    readRetries(db, id),
    readTree(db, id),
    listFiles(db, id),
    readUsage(db, id),
  ]);
  return payloads && { ...summary, ...payloads, questions, retries, tree, files, usage };
}

export async function readDetail(db: Database, id: string): Promise<TaskDetail | undefined> {
  const task = await readCurrent(db, id);
  if (!task) return undefined;
  const [steps, history, logs] = await Promise.all([
    db.runLarge(
      build
        .select()
        .from(taskSteps)
        .where(and(eq(taskSteps.taskId, id), notInArray(taskSteps.kind, [...BOOKKEEPING])))
        .orderBy(taskSteps.createdAt),
    ),
    readHistory(db, id),
    readLogs(db, id),
  ]);
  return { ...task, steps, history, logs };
}

export async function readRetries(db: Database, id: string): Promise<TaskRetry[]> {
  if (!isTaskId(id)) return [];
  const resumed = sql<boolean>`${tasks.originId} is not null`.as("resumed");
  return db.run(
    build
      .select({ id: tasks.id, status: tasks.status, isError: tasks.isError, resumed })
      .from(tasks)
      .where(eq(tasks.retryOf, id))
      .orderBy(tasks.createdAt)
      .limit(RETRIES_LISTED),
  );
}

export async function readHistory(db: Database, id: string): Promise<TaskEvent[]> {
  if (!isTaskId(id)) return [];
  return db.run(
    build.select().from(taskEvents).where(eq(taskEvents.taskId, id)).orderBy(taskEvents.id),
  );
}
