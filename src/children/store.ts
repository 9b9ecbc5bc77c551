import { and, between, eq, sql } from "drizzle-orm";
import { inChunks } from "../db/chunks.js";
import { build, type Database } from "../db/database.js";
import { childOutcomes } from "../db/schema/index.js";
import { anyOf } from "../db/statement.js";
import type { Lease } from "../queue/store.js";

export interface Children {
  name: string;
  mode: "call" | "map" | "settled" | "start";
  tool: string;
  /** JSON text, for each child. */
  arguments: string[];
  /** Tells this call from one of the same name with another tool or other arguments. */
  digest: string;
  callSeq: number;
  concurrency?: number;
  traceparent?: string;
}

/** Creates the children once. Undefined if the lease is lost or the parent's row is locked. */
export async function startChildren(
  db: Database,
  { id, worker, token }: Lease,
  { name, mode, tool, arguments: args, digest, callSeq, concurrency, traceparent }: Children,
  maxTreeSize: number,
): Promise<true | undefined> {
  const [row] = await db.query<{ started: boolean }>(
    "select taskledger._start_children($1, $2, $3, $4, $5, $6, $7::text[], $8, $9, $10, $11, $12) as started",
    [
      id,
      worker,
      token,
      name,
      mode,
      tool,
      args,
      digest,
      callSeq,
      concurrency ?? null,
      traceparent ?? null,
      maxTreeSize,
    ],
    // For the time limit: inserting a row takes about as long as sending 200 bytes.
    args.length * 200,
  );
  if (!row?.started) return undefined;
  db.hints.send("queued");
  return true;
}

/** The index of each item's child, among those stored. Items that have none are left out. */
export function matchChildren(
  db: Database,
  id: string,
  { name, tool, arguments: args }: Pick<Children, "name" | "tool" | "arguments">,
): Promise<number[]> {
  return db.value(
    `array(select earlier from taskledger._match_children($1, $2, $3, $4::text[])
       where earlier >= 0 order by index)`,
    [id, name, tool, args],
  );
}

export type ChildOutcome = Pick<
  typeof childOutcomes.$inferSelect,
  "index" | "childId" | "status" | "failure" | "result"
>;

const SMALL_BYTES = 512;

const { index, childId, status, failure, result } = childOutcomes;
const resultBytes = sql<number | null>`octet_length(${result}::text)`;
const ofCall = and(
  eq(childOutcomes.taskId, sql.placeholder("id")),
  eq(childOutcomes.name, sql.placeholder("name")),
);

const OUTCOMES = build
  .select({
    index,
    childId,
    status,
    failure,
    bytes: resultBytes.as("bytes"),
    result: sql<ChildOutcome["result"]>`
      case when ${resultBytes} <= ${SMALL_BYTES} then ${result} end`.as("result"),
  })
  .from(childOutcomes)
  .where(and(ofCall, between(index, sql.placeholder("first"), sql.placeholder("last"))))
  .orderBy(index);

const RESULTS = build
  .select({ result })
  .from(childOutcomes)
  .where(and(ofCall, anyOf(index, sql.placeholder("indexes"))))
  .orderBy(index);

/**
 * The outcomes of the children from index `first` to `last`, in order. `admit` is called with the
 * results' total size before the large ones are read.
 */
export async function readOutcomes(
  db: Database,
  id: string,
  name: string,
  [first, last]: [number, number],
  admit?: (bytes: number) => void,
): Promise<ChildOutcome[]> {
  const outcomes = await db.run(OUTCOMES, {
    values: { id, name, first, last },
    returnsBytes: (last - first) * SMALL_BYTES,
  });
  admit?.(outcomes.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0));
  const large = outcomes.filter(({ bytes }) => (bytes ?? 0) > SMALL_BYTES);
  for (const { items, bytes } of inChunks(large, (outcome) => outcome.bytes ?? 0)) {
    const values = { id, name, indexes: items.map((outcome) => outcome.index) };
    const rows = await db.run(RESULTS, { values, returnsBytes: bytes });
    for (const [n, outcome] of items.entries()) outcome.result = rows[n]?.result ?? null;
  }
  return outcomes;
}
