// JSON exactly as it is stored: the driver's parsing would round its large numbers.
import { and, eq, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskSteps, tasks } from "../db/schema/index.js";
import { parseExact } from "../exact-json.js";
import { isTaskId } from "../task/id.js";
import type { ToolResult } from "../task/result.js";

type PayloadName = "arguments" | "result" | "error";

export async function readPayload(
  db: Database,
  id: string,
  name: PayloadName,
): Promise<string | undefined> {
  if (!isTaskId(id)) return undefined;
  const json = sql<string | null>`${tasks[name]}::text`.as("json");
  const [row] = await db.runLarge(build.select({ json }).from(tasks).where(eq(tasks.id, id)));
  return row?.json ?? undefined;
}

export async function readStepValue(
  db: Database,
  id: string,
  kind: string,
  name: string,
): Promise<string | undefined> {
  if (!isTaskId(id)) return undefined;
  const [row] = await db.runLarge(
    build
      .select({ json: sql<string | null>`${taskSteps.value}::text`.as("json") })
      .from(taskSteps)
      .where(
        and(eq(taskSteps.taskId, id), sql`${taskSteps.kind} = ${kind}`, eq(taskSteps.name, name)),
      ),
  );
  return row?.json ?? undefined;
}

export async function readExactResult(db: Database, id: string): Promise<ToolResult> {
  return parseExact((await readPayload(db, id, "result")) ?? "null") as ToolResult;
}
