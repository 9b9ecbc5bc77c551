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
  /** How many of its completed children returned an error result. */
  errorResults: number;
  /**
   * Counts at any depth, including children that a resume has kept. `countedAll` is false if the
   * tree was too large to count.
   */
  below: { failed: number; errorResults: number; countedAll: boolean };
}

const CHILDREN_LISTED = 20;
const MOST_NODES = 200;
const MOST_COUNTED = 200_000;

/**
 * A task and its descendants, each after its parent. Empty if it has no children and no failures
 * below it. Children that failed or have a failure below them are listed first, and upper levels
 * before lower ones.
 */
export async function readTree(db: Database, id: string): Promise<TreeNode[]> {
  // The summary takes milliseconds to plan, and most tasks need none. The order picks the index.
  const nodes = await db.query<TreeNode>(
    `select * from taskledger._tree_summary($1, $2, $3, $4)
     where (select origin_id is not null from taskledger.tasks where id = $1)
       or (select true from taskledger.tasks where parent_id = $1 order by parent_step limit 1)`,
    [id, CHILDREN_LISTED, MOST_NODES, MOST_COUNTED],
  );
  // A resumed task may have no children of its own, and failures among those that it has kept.
  const isClear = ({ below }: TreeNode) =>
    below.countedAll && below.failed + below.errorResults === 0;
  return nodes.length === 1 && nodes.every(isClear) ? [] : nodes;
}
