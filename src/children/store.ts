import { inChunks } from "../db/chunks.js";
import type { Database } from "../db/database.js";
import type { TaskStatus } from "../db/schema/statuses.js";
import type { Lease } from "../queue/lease.js";
import type { ToolResult } from "../task/result.js";

export interface Children {
  name: string;
  mode: "call" | "map" | "settled" | "start";
  tool: string;
  /** JSON text, for each child. */
  arguments: string[];
  concurrency?: number;
  traceparent?: string;
}

/** Makes them, unless an earlier run has. Undefined when the parent's row could not be had. */
export async function startChildren(
  db: Database,
  { id, worker, token }: Lease,
  { name, mode, tool, arguments: args, concurrency, traceparent }: Children,
): Promise<true | undefined> {
  const [row] = await db.query<{ started: boolean }>(
    "select taskledger._start_children($1, $2, $3, $4, $5, $6, $7::text[], $8, $9) as started",
    [id, worker, token, name, mode, tool, args, concurrency ?? null, traceparent ?? null],
    // Making a row takes about as long as moving this many bytes.
    args.length * 200,
  );
  if (!row?.started) return undefined;
  db.hints.send("queued");
  return true;
}

export interface ChildOutcome {
  index: number;
  childId: string;
  status: TaskStatus;
  /** Why it counts as failed, if it does. */
  failure: string | null;
  result: ToolResult | null;
}

const SMALL_BYTES = 512;

/** The outcomes of the children from index `first` to `last`, in order. */
export async function readOutcomes(
  db: Database,
  id: string,
  name: string,
  [first, last]: [number, number],
): Promise<ChildOutcome[]> {
  const outcomes = await db.query<ChildOutcome & { bytes: number | null }>(
    `select index, child_id, status, failure, octet_length(result::text) as bytes,
       case when octet_length(result::text) <= ${SMALL_BYTES} then result end as result
     from taskledger.child_outcomes
     where task_id = $1 and name = $2 and index between $3 and $4 order by index`,
    [id, name, first, last],
    (last - first) * SMALL_BYTES,
  );
  const large = outcomes.filter(({ bytes }) => (bytes ?? 0) > SMALL_BYTES);
  for (const { items, bytes } of inChunks(large, (outcome) => outcome.bytes ?? 0)) {
    const rows = await db.query<Pick<ChildOutcome, "result">>(
      `select result from taskledger.child_outcomes
       where task_id = $1 and name = $2 and index = any ($3::int[]) order by index`,
      [id, name, items.map(({ index }) => index)],
      bytes,
    );
    for (const [n, outcome] of items.entries()) outcome.result = rows[n]?.result ?? null;
  }
  return outcomes;
}
