// What an approver has answered.
import { and, desc, eq, gte, isNotNull, sql } from "drizzle-orm";
import { z } from "zod";
import type { Visitor } from "../auth/visitor.js";
import { build, type Database } from "../db/database.js";
import { taskSteps, tasks } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
import { parseInput } from "../errors.js";
import type { Answer, Form } from "../task/question.js";
import { listAskedAgain, reasonOf } from "./asked-again.js";

const filter = z.strictObject({ limit: z.coerce.number().int().min(1).max(500).default(20) });

export interface GivenAnswer extends Answer, Pick<Form, "arguments"> {
  taskId: string;
  name: string;
  tool: string;
  owner: string;
  message: string;
  answeredAt: Date;
  /** Why the tool's schema refused it, if it did. */
  refused?: string;
}

/** Latest first. A question that takes more than `mostBytes` to store comes without its arguments. */
export async function answersOf(
  db: Database,
  visitor: Visitor,
  given: unknown,
  mostBytes = 2 ** 30,
): Promise<{ answers: GivenAnswer[]; more: boolean }> {
  const { limit } = parseInput(filter, given, "filter");
  const { taskId, name, message, value, approvers, settledAt } = taskSteps;
  const request = sql<Form | null>`case
    when pg_column_size(${taskSteps.request}) <= ${mostBytes}::int then ${taskSteps.request} end`;
  const rows = await db.runLarge(
    build
      .select({
        ...{ taskId, name, message, value, tool: tasks.tool, owner: tasks.owner },
        request: request.as("request"),
        answeredAt: sql<Date>`${settledAt}`.as("answered_at"),
      })
      .from(taskSteps)
      .innerJoin(tasks, eq(tasks.id, taskId))
      .where(
        and(
          eq(taskSteps.settledBy, visitor.owner),
          isNotNull(approvers),
          sql`${taskSteps.state} = 'done'`,
          visitor.role === "host" ? undefined : anyOf(approvers, visitor.scopes),
          // A resumed task has a copy of each answer.
          gte(taskSteps.createdAt, tasks.createdAt),
        ),
      )
      .orderBy(desc(settledAt))
      .limit(limit + 1),
  );
  const ids = rows.map((row) => row.taskId);
  const askedAgain = await listAskedAgain(db, ids);
  const answers = rows.slice(0, limit).map(({ request, value, ...row }) => {
    const again = askedAgain.find(
      (each) => each.taskId === row.taskId && each.refused.previous === row.name,
    );
    return {
      ...row,
      message: request?.prompt ?? request?.message ?? row.message ?? "",
      arguments: request?.arguments,
      ...(value as Answer),
      refused: again && reasonOf(again),
    };
  });
  return { answers, more: rows.length > limit };
}
