import type { Database } from "../db/database.js";
import { type Lease, leaseParams, pick } from "./lease.js";

export interface ProgressReport {
  lease: Lease;
  progress: number | null;
  total: number | null;
  message: string;
}

/** Returns those saved. */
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
