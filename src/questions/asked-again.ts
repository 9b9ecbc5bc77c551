// Only the worker has the author's schema, so it may refuse an answer after that has been stored.
import { createHash } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { and, eq, like, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskSteps, tasks } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
import { isOutage } from "../errors.js";
import type { Form, Question, RefusedAnswer } from "../task/question.js";
import { describeProblems } from "./problems.js";

const POLL_MS = 40;
/** For a worker to take the task, and then for its schema to judge the answer. */
const WAIT_MS = { worker: 3000, schema: 1000 };

export type AskedAgain = Question & { taskId: string; refused: RefusedAnswer };

/** The questions that these tasks have asked again, oldest first. */
export async function listAskedAgain(db: Database, ids: string[]): Promise<AskedAgain[]> {
  const { taskId, kind, name, request, createdAt } = taskSteps;
  const rows = await db.run(
    build
      .select({ taskId, request })
      .from(taskSteps)
      .where(and(anyOf(taskId, ids), eq(kind, "question"), like(name, "%#%")))
      .orderBy(createdAt),
  );
  return rows
    .map(({ taskId, request }) => ({ ...(request as AskedAgain), taskId }))
    .filter(({ refused }) => refused !== undefined);
}

/** Stays the same when a question is asked again, unless new code has changed its text or its fields. */
export function wordingOf({ message, prompt, requestedSchema }: Form): string {
  const asked = JSON.stringify([prompt ?? message, requestedSchema]);
  return createHash("sha256").update(asked).digest("hex").slice(0, 16);
}

export function reasonOf(question: Question & { refused: RefusedAnswer }): string {
  return describeProblems(question, question.refused.problems);
}

/** Waits briefly for a refusal of the answer to this question. A refusal may still come later. */
export async function awaitRefusal(
  db: Database,
  taskId: string,
  name: string,
): Promise<AskedAgain | undefined> {
  const progress = build
    .select({
      seq: taskSteps.seq,
      isBusy: sql<boolean>`num_nonnulls(${tasks.worker}, ${tasks.queuedAt}) > 0`.as("is_busy"),
    })
    .from(taskSteps)
    .innerJoin(tasks, eq(tasks.id, taskSteps.taskId))
    .where(and(eq(tasks.id, taskId), eq(taskSteps.kind, "question"), eq(taskSteps.name, name)));
  try {
    for (let until = performance.now() + WAIT_MS.worker; performance.now() < until; ) {
      await delay(POLL_MS);
      const [task] = await db.run(progress);
      const again = (await listAskedAgain(db, [taskId])).find(
        ({ refused }) => refused.previous === name,
      );
      if (again || !task?.isBusy) return again;
      if (task.seq !== null) until = Math.min(until, performance.now() + WAIT_MS.schema);
    }
  } catch (error) {
    // The answer is stored, so its sender must not be told to send it again.
    if (!isOutage(error)) throw error;
  }
  return undefined;
}
