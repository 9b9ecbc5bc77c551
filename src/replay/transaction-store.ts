// Our own statements in and around a step's transaction.
import type { Database } from "../db/database.js";
import type { BoundStatement, Reserved } from "../db/driver.js";
import type { Lease } from "../queue/store.js";
import type { Entry } from "./entry.js";

/** The SQLSTATE which says that the lease is lost, or the step stored already. */
export const NOT_STORED = "TL412";

export interface Begun {
  /** The key of the advisory lock by which a later attempt finds the transaction. */
  lock: string;
  /** The connection's user, as an SQL literal: behind a pooler, a parameter costs a round trip. */
  user: string;
  /** Its settings. Both are restored at the end. */
  settings: Record<string, string>;
}

const OPEN_STEP = "taskledger._open_step($1, $2, $3, $4)";

/** What goes before a transaction that reads from one snapshot. */
export function copyLease({ id, worker, token }: Lease): BoundStatement[] {
  return [
    ["begin isolation level read committed"],
    ["select taskledger._copy_lease($1, $2, $3)", [id, worker, token]],
    ["commit"],
  ];
}

/** Sends `opening`, which begins the transaction. Null means that the lease is lost. */
export async function openStep(
  connection: Reserved,
  opening: BoundStatement[],
  { id, worker, token }: Lease,
  name: string,
): Promise<Begun | null> {
  const results = await connection.batch([
    ...opening,
    [`select ${OPEN_STEP} as begun`, [id, worker, token, name]],
  ]);
  return (results.at(-1) as [{ begun: Begun | null }])[0].begun;
}

/** Takes the lock of `openStep` again and names the task, under any role. */
export function lockStep({ lock }: Begun, { id }: Lease): BoundStatement {
  return [
    "select pg_catalog.pg_advisory_xact_lock($1), pg_catalog.set_config('taskledger.own_task', $2, true)",
    [lock, id],
  ];
}

/** Stores the step and commits. False means that it was read-only, and has stored nothing. */
export async function commitStep(
  connection: Reserved,
  { id, worker, token }: Lease,
  { name, value, seq }: Entry,
  { user, settings }: Begun,
): Promise<boolean> {
  const [, , rows] = await connection.batch([
    // Deferred triggers run now, under the author's role and settings, and before the task is locked.
    ["set constraints all immediate"],
    // Resets only what could keep the next statement from starting, which resets the rest. The user is
    // named, since PGlite has none to reset to.
    [
      `select pg_catalog.set_config('session_authorization', ${user}, false),
         pg_catalog.set_config('role', null, false),
         pg_catalog.set_config('statement_timeout', null, false)`,
    ],
    [
      "select taskledger._commit_step($1, $2, $3, $4, $5, $6, $7) as stored",
      [id, worker, token, name, value, seq, JSON.stringify(settings)],
    ],
    ["commit"],
  ]);
  return (rows as [{ stored: boolean }])[0].stored;
}

/** Whether `commitStep` failed in the author's deferred constraints or triggers. */
export function failedDeferred(error: unknown): boolean {
  return (error as { index?: number }).index === 0;
}

/**
 * Ends the step's transaction if the server still has it open, so that the journal then tells for
 * good whether it committed. False means that the lease is lost.
 */
export async function endStep(
  db: Database,
  { id, worker, token }: Lease,
  name: string,
): Promise<boolean> {
  return (await db.value(OPEN_STEP, [id, worker, token, name])) !== null;
}

export function locksOwnTask(
  db: Database,
  { id, worker, token }: Lease,
  name: string,
): Promise<boolean> {
  return db.value("taskledger._locks_own_task($1, $2, $3, $4)", [id, worker, token, name]);
}
