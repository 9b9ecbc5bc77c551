import type { Database } from "../db/database.js";

export interface ClaimedTask {
  id: string;
  tool: string;
  owner: string;
  scopes: string[];
  /** Null when they are large: see `extra.argumentBytes`. */
  arguments: unknown;
  attempt: number;
  /** How often it has been claimed, or 0 if there can be no journal yet. */
  runs: number;
  waitedMs: number;
  extra: {
    /** Set on a suspect: the lapses that it has had in a row. */
    strikes?: number;
    limitKey: string;
    argumentBytes: number;
    /** The first task of those that this one resumes. */
    originId?: string;
    /** The top of the tasks that wait for this one. */
    rootId?: string;
    traceparent?: string;
    /** In milliseconds since 1970. */
    scheduledAt?: number;
  } | null;
}

interface ClaimRequest {
  worker: string;
  token: number;
  leaseMs: number;
  wanted: number;
  tools: string[];
  /** For each tool, the owner and limit key that were served last. */
  turns: Map<string, [owner: string, limitKey: string]>;
  lastOwner: string;
  /** Where the last claim stopped, as it returned that. Without, each lane is read from its head. */
  marks: unknown;
}

const CLAIM_BYTES = 4 * 2 ** 20;

/**
 * The `FOR UPDATE SKIP LOCKED` query is sql/functions/queue/pick.sql. `retryMs` says how soon a
 * limit may let another task start.
 */
export async function claimTasks(
  db: Database,
  claim: ClaimRequest,
): Promise<{ tasks: ClaimedTask[]; retryMs?: number; marks: unknown }> {
  const tasks = await db.query<ClaimedTask>(
    "select * from taskledger._claim_tasks($1, $2, $3, $4, $5::text[], $6::text::jsonb, $7, $8::text::jsonb, true, $9)",
    [
      claim.worker,
      claim.token,
      claim.leaseMs,
      claim.wanted,
      claim.tools,
      JSON.stringify(Object.fromEntries(claim.turns)),
      claim.lastOwner,
      JSON.stringify(claim.marks ?? null),
      Math.ceil(CLAIM_BYTES / claim.wanted),
    ],
  );
  const { waitedMs, extra } = tasks.pop() as ClaimedTask;
  return { tasks, retryMs: waitedMs ?? undefined, marks: extra };
}

export async function readLargeArguments(db: Database, task: ClaimedTask): Promise<unknown> {
  const [row] = await db.query<{ arguments: unknown }>(
    "select arguments from taskledger.tasks where id = $1",
    [task.id],
    task.extra?.argumentBytes,
  );
  return row?.arguments;
}

/** Hands back whatever a claim took whose reply was lost. A locked row is left to lapse. */
export async function undoClaim(db: Database, worker: string, token: number): Promise<void> {
  await db.query(
    `select taskledger._hand_back(id, worker, lease_token, null, null, null) from taskledger.tasks
     where worker = $1 and lease_token = $2`,
    [worker, token],
  );
}

/** Queues the tasks whose timers are due. Returns the time until the next one is. */
export async function wakeDueTasks(db: Database, actor: string): Promise<number | undefined> {
  const [{ woken, nextMs }] = (await db.query("select * from taskledger._wake_due($1)", [
    actor,
  ])) as [{ woken: string[]; nextMs: number | null }];
  if (woken.length > 0) db.hints.send("queued");
  db.hints.send("changed", woken);
  return nextMs ?? undefined;
}
