import type { Database } from "../db/database.js";
import type { tasks } from "../db/schema/index.js";
import type { TaskStatus } from "../db/schema/statuses.js";

export interface TreeNode
  extends Pick<
    typeof tasks.$inferSelect,
    "id" | "parentId" | "tool" | "status" | "isError" | "statusMessage"
  > {
  /** Its depth below the requested task. */
  level: number;
  step: string | null;
  index: number | null;
  /** All its children by status, whether they are listed or not. */
  counts: Partial<Record<TaskStatus, number>>;
}

const CHILDREN_LISTED = 20;
const MOST_NODES = 200;

/**
 * A task and its descendants, each after its parent, or nothing if it has no children. Of many
 * children, those that need attention are listed. The upper levels fill the limit first.
 */
export async function readTree(db: Database, id: string): Promise<TreeNode[]> {
  const nodes = await db.query<TreeNode>("select * from taskledger._tree_summary($1, $2, $3)", [
    id,
    CHILDREN_LISTED,
    MOST_NODES,
  ]);
  return nodes.length > 1 ? nodes : [];
}
