// What an operator reads. The same views can be queried in psql.

import { and, desc, eq, isNotNull, sql } from "drizzle-orm";
import { z } from "zod";
import { readTree, type TreeNode } from "../children/tree.js";
import { build, type Database } from "../db/database.js";
import { taskEvents, taskSteps, tasks } from "../db/schema/index.js";
import { taskOverview as overview, runningSteps } from "../db/schema/views.js";
import { anyOf } from "../db/statement.js";
import { parseExact } from "../exact-json.js";
import { decodeCursor, encodeCursor } from "../task/cursor.js";
import { isTaskId } from "../task/id.js";
import type { Question } from "../task/question.js";
import { isFinal, type Page } from "../task/task.js";
import { taskFilter } from "./filter.js";
import { findTasks } from "./find.js";
import { type ListName, pageLimit, readLists, type TaskEvent, type TaskLists } from "./lists.js";
import type { SearchMatch } from "./search.js";
import { type NamedCall, readFailedIn } from "./standing.js";
import { readUsage, type TokenUsage } from "./usage.js";

export type TaskSummary = typeof overview.$inferSelect;
export type { TaskEvent, TaskStep } from "./lists.js";

const RETRIES_LISTED = 100;

export interface TaskRetry extends Pick<typeof tasks.$inferSelect, "id" | "status" | "isError"> {
  resumed: boolean;
}

/** A task without its lists, which have no limit in length. */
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
  /** The steps that it has been in for about a second or more. */
  runningSteps: { name: string; since: Date }[];
  /** The calls whose failure ended it, or that it is backing off from. */
  failedIn: NamedCall[];
  /** Its open waits for a signal by key. */
  awaitedKeys: { name: string; key: string | null }[];
  /** The tokens that its model calls have used. */
  usage: TokenUsage | null;
}

export interface TaskDetail extends CurrentTask, TaskLists {
  /** The whole length of each list. */
  totals: Record<ListName, number>;
}

export const detailOptions = z.strictObject({ limit: pageLimit.optional() });

export const listOptions = taskFilter.extend({
  limit: z.coerce.number<number | string>().int().min(1).max(500).optional(),
  cursor: z.string().optional(),
});

export interface TaskList extends Page<TaskSummary & { matched?: SearchMatch }> {
  /** If a search timed out, the creation time that it had reached. `nextCursor` continues it. */
  searchedTo?: Date;
}

export async function listSummaries(
  db: Database,
  { limit = 50, cursor, ...filter }: z.output<typeof listOptions>,
): Promise<TaskList> {
  const search = { filter, from: "newest", after: decodeCursor(cursor), limit: limit + 1 } as const;
  const { ids, stoppedAt } = await findTasks(db, search);
  const listed = anyOf(overview.id, ids.slice(0, limit));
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
  const { priority, expiresAt, undoClosed } = tasks;
  const deadlineAt = sql<Date | null>`taskledger._present_deadline(tasks)`.as("deadline_at");
  // As text, so that their numbers stay as they are stored.
  const json = {
    argumentsJson: sql<string>`${tasks.arguments}::text`.as("arguments_json"),
    resultJson: sql<string | null>`${tasks.result}::text`.as("result_json"),
    errorJson: sql<string | null>`${tasks.error}::text`.as("error_json"),
  };
  const isOver = isFinal(summary.status);
  const hasFailed = summary.status === "failed" || summary.phase === "backing off";
  const [[row], questions, retries, tree, running, failedIn, awaitedKeys, usage] =
    await Promise.all([
      db.runLarge(
        build
          .select({ ...json, priority, deadlineAt, expiresAt, undoClosed })
          .from(tasks)
          .where(eq(tasks.id, id)),
      ),
      isOver ? [] : db.value<Question[]>("taskledger._question_forms($1, true)", [id]),
      readRetries(db, id),
      readTree(db, id),
      summary.worker ? readRunningSteps(db, id) : [],
      hasFailed ? readFailedIn(db, id) : [],
      isOver ? [] : readAwaitedKeys(db, id),
      readUsage(db, id),
    ]);
  if (!row) return undefined;
  const { argumentsJson, resultJson, errorJson, ...rest } = row;
  const payloads = {
    arguments: parseExact(argumentsJson),
    result: parseExact(resultJson ?? "null") as CurrentTask["result"],
    error: parseExact(errorJson ?? "null") as CurrentTask["error"],
  };
  const related = { questions, retries, tree, runningSteps: running, failedIn, awaitedKeys };
  return { ...summary, ...payloads, ...rest, ...related, usage };
}

function readRunningSteps(db: Database, id: string): Promise<CurrentTask["runningSteps"]> {
  const { taskId, name, since } = runningSteps;
  return db.run(
    build.select({ name, since }).from(runningSteps).where(eq(taskId, id)).orderBy(since, name),
  );
}

function readAwaitedKeys(db: Database, id: string): Promise<CurrentTask["awaitedKeys"]> {
  const { taskId, kind, name, key, state, createdAt } = taskSteps;
  return db.run(
    build
      .select({ name, key })
      .from(taskSteps)
      .where(and(eq(taskId, id), eq(kind, "signal"), eq(state, "waiting"), isNotNull(key)))
      .orderBy(createdAt),
  );
}

/** Without a `limit`, its lists are whole. */
export async function readDetail(
  db: Database,
  id: string,
  { limit }: z.output<typeof detailOptions>,
): Promise<TaskDetail | undefined> {
  const task = await readCurrent(db, id);
  return task && { ...task, ...(await readLists(db, id, limit)) };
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
