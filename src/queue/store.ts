// A worker's statements: it claims a task, renews the lease, reports progress and ends the attempt.
// Each write is fenced by the lease. It gives undefined if the lease is lost or the row is locked.

import { batched } from "../db/batch.js";
import type { Database } from "../db/database.js";
import type { TaskError } from "../errors.js";

export interface ClaimedTask {
  id: string;
  tool: string;
  owner: string;
  scopes: string[];
  /** As JSON. Null when they are large: see `extra.argumentBytes`. */
  arguments: string | null;
  attempt: number;
  /** How often it has been claimed, this time included. */
  runs: number;
  waitedMs: number;
  extra: {
    /** Set on a suspect: how many more leases it has let lapse since it became one. */
    failedTrials?: number;
    limitKey: string;
    argumentBytes: number;
    /** The first task of those that this one resumes. */
    originId?: string;
    /** The topmost task that waits for this one. */
    rootId?: string;
    traceparent?: string;
    /** The task whose steps this one undoes. */
    undoOf?: string;
    /** An ancestor's undo must not start while this task's code runs. */
    undoWaits?: true;
    /** Grows when its arguments, caller or journal are edited or erased. */
    edits?: number;
    /** In milliseconds since 1970. */
    scheduledAt?: number;
  } | null;
}

/** Whether no earlier run can have stored steps, logs or output for it. */
export function isFirstRun({ runs, extra }: ClaimedTask): boolean {
  return runs === 1 && extra?.originId === undefined;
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
  /**
   * Where the last claim stopped, as that claim returned it. Leave it out to read lanes from the
   * start.
   */
  marks: unknown;
  /** Diverged tasks that this worker's code fits. */
  fitting: string[];
}

const CLAIM_BYTES = 4 * 2 ** 20;

interface Claimed {
  tasks: ClaimedTask[];
  /** How soon a limit may let another task start. */
  retryMs: number | null;
  marks: unknown;
}

/** The `FOR UPDATE SKIP LOCKED` query is in sql/functions/queue/pick_from_lanes.sql. */
export async function claimTasks(db: Database, claim: ClaimRequest): Promise<Claimed> {
  const [claimed] = await db.query<Claimed>(
    "select * from taskledger._claim_tasks($1, $2, $3, $4, $5::text[], $6::text::jsonb, $7, $8::text::jsonb, $9, $10::uuid[])",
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
      claim.fitting.length > 0 ? claim.fitting : null,
    ],
  );
  return claimed as Claimed;
}

/** Hands back the tasks that these claims hold. */
export async function undoClaims(db: Database, worker: string, tokens: number[]): Promise<void> {
  await db.query(
    `select taskledger._hand_back(id, worker, lease_token, null, null, null) from taskledger.tasks
     where worker = $1 and lease_token = any ($2::int[])`,
    [worker, tokens],
  );
}

interface Timers {
  /** The time until the next timer is due. */
  nextMs: number | null;
  /** Told here, so that looking for diverged tasks costs no statement of its own. */
  anyDiverged: boolean;
}

/** Queues the tasks whose timers are due. */
export async function wakeDueTasks(db: Database, actor: string): Promise<Timers> {
  const [{ woken, anyQueued, ...timers }] = (await db.query(
    "select * from taskledger._wake_timers($1)",
    [actor],
  )) as [Timers & { woken: string[]; anyQueued: boolean }];
  if (anyQueued) db.hints.send("queued");
  db.hints.send("changed", woken);
  return timers;
}

/** The right to write to a task. The token is the number of the worker's claim that took it. */
export interface Lease {
  id: string;
  worker: string;
  token: number;
}

/** The first three parameters of a statement over many leases of one worker. */
export function leaseParams(leases: Lease[]): unknown[] {
  return [leases[0]?.worker, leases.map(({ id }) => id), leases.map(({ token }) => token)];
}

/** The items at these 1-based positions. */
function pick<Item>(items: Item[], places: { n: number }[]): Item[] {
  return places.map(({ n }) => items[n - 1] as Item);
}

/**
 * Returns the leases that were renewed. The others are lost, or their rows were locked. With
 * `waits`, it waits for the first one's row, until one holder has kept it waiting for two seconds.
 */
export async function renewLeases<Held extends Lease>(
  db: Database,
  leases: Held[],
  leaseMs: number,
  waits: boolean,
): Promise<Held[]> {
  const query = waits ? db.waitingQuery : db.urgentQuery;
  return pick(
    leases,
    await query("select n from taskledger._renew($1, $2::uuid[], $3::int[], $4, $5) n", [
      ...leaseParams(leases),
      leaseMs,
      waits,
    ]),
  );
}

export async function lostLeases<Held extends Lease>(
  db: Database,
  leases: Held[],
): Promise<Held[]> {
  return pick(
    leases,
    await db.urgentQuery(
      "select unnest(taskledger._lost_leases($1, $2::uuid[], $3::int[])) as n",
      leaseParams(leases),
    ),
  );
}

export async function isLost(db: Database, lease: Lease): Promise<boolean> {
  return (await lostLeases(db, [lease])).length > 0;
}

export interface ProgressReport {
  lease: Lease;
  progress: number | null;
  total: number | null;
  message: string;
}

/** Returns the reports that were saved. */
export async function saveProgress(
  db: Database,
  reports: ProgressReport[],
): Promise<ProgressReport[]> {
  const saved = pick(
    reports,
    await db.query(
      `select n from taskledger._report_progress(
         $1, $2::uuid[], $3::int[], $4::float8[], $5::float8[], $6::text[]) n`,
      [
        ...leaseParams(reports.map(({ lease }) => lease)),
        reports.map(({ progress }) => progress),
        reports.map(({ total }) => total),
        reports.map(({ message }) => message),
      ],
    ),
  );
  db.hints.send(
    "changed",
    saved.map(({ lease }) => lease.id),
  );
  return saved;
}

interface Completion {
  lease: Lease;
  resultJson: string;
  /** The cause, if the result has `isError`. */
  toolError: string | null;
}

/** Saves one worker's results, in batches. */
export function createCompleter(
  db: Database,
): (completion: Completion) => Promise<"completed" | undefined> {
  return batched(
    async (batch: Completion[]) => {
      const leases = batch.map(({ lease }) => lease);
      const places = await db.value<number[]>(
        "taskledger._complete_attempts($1, $2::uuid[], $3::int[], $4::text[], $5::text[])",
        [
          ...leaseParams(leases),
          batch.map(({ resultJson }) => resultJson),
          batch.map(({ toolError }) => toolError),
        ],
      );
      db.hints.send(
        "changed",
        leases.map(({ id }) => id),
      );
      const saved = new Set(places);
      return batch.map((_, index) => (saved.has(index + 1) ? ("completed" as const) : undefined));
    },
    ({ resultJson }) => resultJson.length,
  );
}

export interface Failure {
  error: TaskError;
  /** For operators: the message with its causes. */
  detail: string;
  retryable: boolean;
}

export async function failAttempt(
  db: Database,
  { id, worker, token }: Lease,
  { error, detail, retryable }: Failure,
): Promise<"retrying" | "failed" | "refused" | undefined> {
  const retrying = await db.value<boolean | null>(
    "taskledger._record_throw($1, $2, $3, $4, $5, $6::text::json, $7)",
    [id, worker, token, error.message, detail, JSON.stringify(error), retryable],
  );
  if (retrying === null) return undefined;
  db.hints.send("changed", [id]);
  return retrying ? "retrying" : error.refused ? "refused" : "failed";
}

/** Stops the task until some worker's code fits its journal, at no cost in attempts. */
export async function diverge(
  db: Database,
  { id, worker, token }: Lease,
  cause: string,
): Promise<"diverged" | undefined> {
  const params = [id, worker, token, cause];
  if (!(await db.value("taskledger._diverge($1, $2, $3, $4)", params))) return undefined;
  db.hints.send("changed", [id]);
  return "diverged";
}

/** With no `until`, the task is queued. */
export interface HandBack {
  until?: "outside" | "retry_after";
  ms?: number;
  message?: string;
}

/** Gives the lease up at no cost in attempts. */
export async function handBack(
  db: Database,
  { id, worker, token }: Lease,
  { until, ms, message }: HandBack,
): Promise<"released" | "waiting" | undefined> {
  const params = [id, worker, token, until ?? null, ms ?? null, message ?? null];
  if (!(await db.value("taskledger._hand_back($1, $2, $3, $4, $5, $6)", params))) return undefined;
  db.hints.send("changed", [id]);
  if (until) return "waiting";
  db.hints.send("queued");
  return "released";
}
