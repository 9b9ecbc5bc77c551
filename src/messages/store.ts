import { and, eq } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { tasks, tools } from "../db/schema/index.js";
import type { Target } from "../task/change.js";
import { isTaskId } from "../task/id.js";

/** A task's tool, as it was last registered. */
export type Recipient = NonNullable<Awaited<ReturnType<typeof readRecipient>>>;

/** Another server's tool never calls `ctx.receive`, and neither does one that no worker runs. */
export async function canReceive(db: Database, id: string): Promise<boolean> {
  const [tool] = await db.run(
    build
      .select({ runsOnWorker: tools.runsOnWorker, server: tools.server })
      .from(tasks)
      .innerJoin(tools, eq(tools.name, tasks.tool))
      .where(eq(tasks.id, id)),
  );
  return tool === undefined || (tool.runsOnWorker && tool.server === null);
}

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
