import type { Database } from "../db/database.js";

/** Its times are milliseconds since 1970. */
export interface Bar {
  state: string;
  from: number;
  to: number;
}

/** A step, a wait or a child. Or several: `calls`, `children`, or what a resume has `copied`. */
export interface Lane {
  kind: string;
  name: string;
  lastName: string;
  childId: string | null;
  count: number;
  failed: number;
  state: string;
  bars: Bar[];
}

export interface TaskTimeline {
  /** The task itself: queued, running, waiting or backing off. */
  bars: Bar[];
  /** Its milliseconds in each of those states. */
  totals: Record<string, number>;
  lanes: Lane[];
}

const MOST_BARS = 150;
const MOST_LANES = 36;

export async function readTimeline(db: Database, id: string): Promise<TaskTimeline> {
  const [[spent], lanes] = await Promise.all([
    db.query<TaskTimeline>("select * from taskledger._time_spent($1, $2)", [id, MOST_BARS]),
    db.query<Lane>("select * from taskledger._timeline($1, $2)", [id, MOST_LANES]),
  ]);
  return { ...(spent as TaskTimeline), lanes };
}
