import { and, eq } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { tasks, tools } from "../db/schema/index.js";
import type { Target } from "../task/change.js";
import { isTaskId } from "../task/id.js";

/** A task's tool, as it was last registered. */
export type Recipient = NonNullable<Awaited<ReturnType<typeof readRecipient>>>;

export async function readRecipient(db: Database, { id, owner }: Target) {
  if (!isTaskId(id)) return undefined;
  const { messageSchema, requiredScopes } = tools;
  const [row] = await db.run(
    build
      .select({ tool: tasks.tool, messageSchema, requiredScopes })
      .from(tasks)
      .leftJoin(tools, eq(tools.name, tasks.tool))
      .where(and(eq(tasks.id, id), owner === undefined ? undefined : eq(tasks.owner, owner))),
  );
  return row;
}
