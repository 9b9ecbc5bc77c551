// What the owner's pages read besides the task that MCP gives.
import { and, eq, sql } from "drizzle-orm";
import { build, type Database } from "../../db/database.js";
import { tasks } from "../../db/schema/index.js";
import { anyOf } from "../../db/statement.js";
import { isTaskId } from "../../task/id.js";

/** Enough to tell one task from another. */
export interface Label {
  id: string;
  tool: string;
  parentId: string | null;
  undoOf: string | null;
  /**
   * The start of their JSON. Null for a child, whose arguments came from a handler, not the owner.
   */
  arguments: string | null;
}

export const ARGUMENTS_SHOWN = 300;
// Larger ones would be read whole at each refresh.
const MOST_STORED_BYTES = 32_000;

export async function readLabels(
  db: Database,
  owner: string,
  ids: string[],
): Promise<Map<string, Label>> {
  const start = sql<string | null>`case
    when ${tasks.parentId} is null and pg_column_size(${tasks.arguments}) < ${MOST_STORED_BYTES}::int
    then nullif(left(${tasks.arguments}::text, ${ARGUMENTS_SHOWN + 1}::int), '{}') end`;
  const { id, tool, parentId, undoOf } = tasks;
  const rows = await db.run(
    build
      .select({ id, tool, parentId, undoOf, arguments: start.as("arguments") })
      .from(tasks)
      .where(and(anyOf(id, ids.filter(isTaskId)), eq(tasks.owner, owner))),
  );
  return new Map(rows.map((row) => [row.id, row]));
}
