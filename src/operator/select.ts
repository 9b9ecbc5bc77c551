// Counts the tasks that a bulk change would take, and those that it leaves out.

import { type SQL, sql } from "drizzle-orm";
import type { Database } from "../db/database.js";
import { idArray } from "../db/statement.js";
import type { BulkAction, Counts, Reason, Tally } from "./bulk-words.js";
import { type TaskFilter, UNFINISHED } from "./filter.js";
import { findTasks } from "./find.js";
import { readSearch } from "./search.js";

export interface Change {
  action: BulkAction;
  filter: TaskFilter;
}

/** `above` has the ancestors that wait or waited for it. */
type Candidate = [id: string, outcome: string, above: string[] | null];

interface Group {
  reason: Reason | null;
  count: number;
  candidates: Candidate[] | null;
}

const FOUND_AT_ONCE = 5000;

// These have an index, so the finished tasks are neither read nor counted.
const WORTH_READING: Partial<Record<BulkAction, SQL>> = {
  cancel: UNFINISHED,
  proceed: sql`${UNFINISHED} and t.waiting_for = 'diverged'`,
};

/** The last two arguments of `_sort_out` and `_change_batch`. */
export function rulesOf({ action, filter }: Change): SQL {
  return sql`${action}::text, ${filter.status !== undefined}::boolean`;
}

/** The ids are oldest first, so that retries queue in the order of their originals. */
export async function selectTasks(
  db: Database,
  change: Change,
): Promise<{ ids: string[]; counts: Counts }> {
  const { action } = change;
  const counts: Counts = { count: 0, byStatus: {}, leftOut: {}, children: 0, undos: 0, awaited: 0 };
  const candidates = new Map<string, Candidate>();
  for await (const group of groups(db, change)) {
    if (group.reason) add(counts.leftOut, group.reason, group.count);
    for (const candidate of group.candidates ?? []) candidates.set(candidate[0], candidate);
  }

  const ids: string[] = [];
  for (const [id, outcome, above] of candidates.values()) {
    // A parent cancels the children that it waits for, and its retry runs them again.
    if (action === "proceed" || !above?.some((ancestor) => candidates.has(ancestor))) {
      ids.push(id);
      add(counts.byStatus, outcome, 1);
    } else if (action !== "cancel") add(counts.leftOut, "withParent", 1);
  }
  counts.count = ids.length;

  for (let start = 0; action === "cancel" && start < ids.length; start += FOUND_AT_ONCE) {
    const some = idArray(ids.slice(start, start + FOUND_AT_ONCE));
    const { children, undos, awaited } = await db.value(
      sql<
        Pick<Counts, "children" | "undos" | "awaited">
      >`to_json(taskledger._cancel_effects(${some}))`,
    );
    counts.children += children;
    counts.undos += undos;
    counts.awaited += awaited;
  }
  return { ids, counts };
}

export function add<Key extends string>(tally: Tally<Key>, key: Key, count: number): void {
  tally[key] = (tally[key] ?? 0) + count;
}

/** The tasks that match, a page at a time, grouped by the reason to leave them out. */
async function* groups(db: Database, change: Change): AsyncGenerator<Group> {
  const { action, filter } = change;
  const { isMeant = sql`true` } = await readSearch(db, filter.search);
  const search = { filter, where: WORTH_READING[action], limit: FOUND_AT_ONCE };
  let after: string | undefined;
  do {
    const { ids, stoppedAt } = await findTasks(db, { ...search, from: "oldest", after });
    after = stoppedAt?.id ?? ids[FOUND_AT_ONCE - 1];
    yield* await db.value(sql<Group[]>`(
      select coalesce(json_agg(grouped), '[]') from (
        select reason, count(*),
          json_agg(json_build_array(id, outcome, above) order by id) filter (where reason is null) as candidates
        from (
          select sorted.id, sorted.outcome, sorted.above,
            case when ${isMeant} then sorted.reason else 'partOfId' end as reason
          from taskledger._sort_out(${idArray(ids)}, ${rulesOf(change)}) as sorted
          cross join lateral (select arguments from taskledger.tasks where id = sorted.id offset 0) as t
        ) as found
        group by reason
      ) as grouped)`);
  } while (after);
}
