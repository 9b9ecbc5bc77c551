// The ways in which an attempt ends. Each is fenced by its lease, and gives undefined when the row
// could not be had: the lease is lost, or the row is locked for now.

import { batched } from "../db/batch.js";
import type { Database } from "../db/database.js";
import type { TaskError } from "../errors.js";
import { type Lease, leaseParams } from "./lease.js";

interface Completion {
  lease: Lease;
  resultJson: string;
  /** The cause, if the result has `isError`. */
  toolError: string | null;
}

/** For one worker. */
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
): Promise<"retrying" | "failed" | undefined> {
  const retrying = await db.value<boolean | null>(
    "taskledger._record_throw($1, $2, $3, $4, $5, $6::text::json, $7)",
    [id, worker, token, error.message, detail, JSON.stringify(error), retryable],
  );
  if (retrying === null) return undefined;
  db.hints.send("changed", [id]);
  return retrying ? "retrying" : "failed";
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
