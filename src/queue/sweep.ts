import type { Database } from "../db/database.js";

export const SWEEP_BATCH = 1000;

interface SweptTask {
  id: string;
  tool: string;
  attempt: number;
}

/** `spared` names workers that are known to be alive. */
export async function recoverLeases(
  db: Database,
  spared: string[],
): Promise<(SweptTask & { retrying: boolean })[]> {
  const tasks = await db.query<SweptTask & { retrying: boolean }>(
    `select * from taskledger._recover_leases(${SWEEP_BATCH}, $1::text[])`,
    [spared],
  );
  if (tasks.length > 0) db.hints.send("queued");
  db.hints.send(
    "ended",
    tasks.map(({ id }) => id),
  );
  return tasks;
}

export async function applyDeadlines(db: Database): Promise<SweptTask[]> {
  const tasks = await db.query<SweptTask>(
    `select * from taskledger._apply_deadlines(${SWEEP_BATCH})`,
  );
  db.hints.send(
    "ended",
    tasks.map(({ id }) => id),
  );
  return tasks;
}

/** Marks expired tasks and removes those past retention. Returns the larger of the two counts. */
export function applyRetention(db: Database, retentionMs: number): Promise<number> {
  return db.value(`taskledger._apply_retention($1, ${SWEEP_BATCH})`, [retentionMs]);
}
