import type { Database } from "../db/database.js";
import { readHead } from "./seals.js";

export interface SealLag {
  /** Committed events that wait to be sealed. It counts by ids, so rollbacks can make it too high. */
  events: number;
  /** The age of the first of them, or 0 if there is none. */
  behindMs: number;
}

/** How far sealing is behind. It reads a few index entries, however long the backlog is. */
export async function readSealLag(db: Database): Promise<SealLag> {
  const { open } = await readHead(db.query);
  const inRange = `from taskledger.task_events
    where id between (range ->> 0)::bigint and (range ->> 1)::bigint`;
  const [lag] = await db.query<SealLag>(
    `select coalesce(sum(newest.id - oldest.id + 1), 0)::float8 as events,
      greatest((extract(epoch from now()) - extract(epoch from min(oldest.at))) * 1000, 0)::float8
        as behind_ms
    from json_array_elements($1::text::json) as range,
      lateral (select id, at ${inRange} order by id limit 1) as oldest,
      lateral (select id ${inRange} order by id desc limit 1) as newest`,
    [JSON.stringify(open)],
  );
  return lag as SealLag;
}
