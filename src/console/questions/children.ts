import type { Database } from "../../db/database.js";
import { summaryOf } from "../../questions/exact.js";

// Larger ones would be read whole at each refresh.
const MOST_STORED_BYTES = 32_000;

const ifSmall = (task: string): string =>
  `case when pg_column_size(${task}.arguments) < ${MOST_STORED_BYTES} then ${task}.arguments end`;

// Always the same sibling, so that a summary does not change as others are answered.
const WITH_SIBLING = `
  select t.id, ${ifSmall("t")} as own, (
    select ${ifSmall("s")} from taskledger.tasks s
    where (s.parent_id, s.parent_step, s.parent_index)
      = (t.parent_id, t.parent_step, case t.parent_index when 0 then 1 else 0 end)
    limit 1) as sibling
  from taskledger.tasks t where t.id = any ($1::uuid[])`;

/** For each child, the arguments that best tell it from the other items of its map. */
export async function readSummaries(db: Database, ids: string[]): Promise<Map<string, string>> {
  if (ids.length === 0) return new Map();
  const rows = await db.query<{ id: string; own: unknown; sibling: unknown }>(WITH_SIBLING, [ids]);
  return new Map(rows.map(({ id, own, sibling }) => [id, summaryOf(own, sibling)]));
}
