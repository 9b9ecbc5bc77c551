import type { Database } from "../db/database.js";

export interface Minute {
  minutesAgo: number;
  succeeded: number;
  /** With those that returned an error result. */
  failed: number;
}

/** Outcomes in the last hour. A minute with none is left out. */
export function readThroughput(db: Database): Promise<Minute[]> {
  return db.query(`
    select greatest(0, floor(date_part('epoch', now() - at) / 60))::integer as minutes_ago,
      count(*) filter (where outcome = 'succeeded') as succeeded,
      count(*) filter (where outcome <> 'succeeded') as failed
    from taskledger._recent_outcomes
    group by 1`);
}
