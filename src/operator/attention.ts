// The short lists on Queues. Each gives its first few, and how many there are in all.
import type { Database } from "../db/database.js";

export interface Shortlist<Row> {
  rows: Row[];
  total: number;
}

export interface ListedTask {
  id: string;
  tool: string;
  owner: string;
  undoOf: string | null;
  message: string | null;
  /** When it failed, or asked. */
  at: Date;
}

export interface BrokenSchedule {
  name: string;
  /** Why it cannot start, or how its last run ended. */
  message: string | null;
  /** That last run. Null for a schedule that cannot start. */
  taskId: string | null;
  isError: boolean | null;
}

const LISTED = 5;

async function shortlist<Row>(
  db: Database,
  columns: string,
  source: string,
  order: string,
): Promise<Shortlist<Row>> {
  const rows = await db.query<Row & { total: number }>(`
    select ${columns}, (select count(*)::integer from ${source}) as total
    from ${source} order by ${order} limit ${LISTED}`);
  return { rows, total: rows[0]?.total ?? 0 };
}

const TASK = "id, tool, owner, undo_of, status_message as message";

export function readLatestFailures(db: Database): Promise<Shortlist<ListedTask>> {
  const failed = "taskledger.tasks where status = 'failed'";
  return shortlist(db, `${TASK}, finished_at as at`, failed, "at desc, id desc");
}

/** Those that have waited longest. */
export function readAsking(db: Database): Promise<Shortlist<ListedTask>> {
  const asking = "taskledger.tasks where status = 'input_required'";
  return shortlist(db, `${TASK}, coalesce(asked_at, updated_at) as at`, asking, "at, id");
}

/** Those that cannot start, and the active ones whose last run ended badly and was not run again. */
export function readBrokenSchedules(db: Database): Promise<Shortlist<BrokenSchedule>> {
  const columns = `s.name, coalesce(s.problem, t.status_message) as message, t.is_error,
    case when s.problem is null then t.id end as task_id`;
  const broken = `taskledger.schedules s left join taskledger.tasks t on t.id = s.last_task_id
    where (s.problem is not null or (not s.paused and taskledger._is_unresolved(t)))
      and not taskledger._is_retired(s.declared_in)`;
  return shortlist(db, columns, broken, "s.problem is null, s.name");
}
