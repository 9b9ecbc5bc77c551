import type { Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import type { seals } from "../db/schema/index.js";
import { arrayOf, microseconds, type StoredEvent } from "./events.js";

type SealRow = typeof seals.$inferSelect;

/** The state that the next seal starts from. sql/tables/seals.sql explains the fields. */
export interface SealHead extends Pick<SealRow, "size" | "issued" | "open" | "peaks"> {
  /** Microseconds since 1970. */
  at: number;
}

export interface Seal extends SealHead, Pick<SealRow, "position" | "leaves" | "salts"> {}

export interface Horizon {
  at: number;
  issued: number;
  writers: string[];
}

export const NO_SEAL: SealHead = {
  size: 0,
  at: 0,
  issued: 0,
  open: [[1, Number.MAX_SAFE_INTEGER]],
  peaks: new Uint8Array(),
};

const PAGE_LEAVES = 2000;
const HEAD = `size, ${microseconds("at")} as at, issued, open, peaks`;
const SEAL = `select position, ${HEAD}, leaves, salts from taskledger.seals`;

/** The latest seal, or with `before`, the latest that starts before that position. */
export async function readHead(query: Query, before = Number.MAX_SAFE_INTEGER): Promise<SealHead> {
  const [head] = await query<SealHead>(
    `select ${HEAD} from taskledger.seals where position < $1 order by position desc limit 1`,
    [before],
  );
  return head ?? NO_SEAL;
}

/** The next seals from a position on, a few thousand leaves at a time. */
export function readSeals(query: Query, from: number): Promise<Seal[]> {
  return query(
    `${SEAL} where position >= $1 and position < ${PAGE_LEAVES} + (
      select min(position) from taskledger.seals where position >= $1)
    order by position`,
    [from],
  );
}

export async function readSealOfLeaf(query: Query, index: number): Promise<Seal | undefined> {
  const [seal] = await query<Seal>(`${SEAL} where position <= $1 order by position desc limit 1`, [
    index,
  ]);
  return seal;
}

/** The positions of the seals that may hold these events. */
export async function findSeals(query: Query, eventIds: number[]): Promise<number[]> {
  const rows = await query<{ position: number }>(
    `select distinct position from unnest($1::text::bigint[]) as id
    join taskledger.seals
      on int8range(first_event, last_event, '[]') @> id and first_event is not null
    order by position`,
    [arrayOf(eventIds)],
  );
  return rows.map(({ position }) => position);
}

/** Undefined while a prune or an erasure is at work. */
export async function readHorizon(db: Database): Promise<Horizon | undefined> {
  const [horizon] = await db.query<Horizon>(
    `select ${microseconds("at")} as at, issued, writers from taskledger._seal_horizon()`,
  );
  return horizon;
}

/** Whether any transaction that could write events at the horizon is still open. */
export function hasWriters(db: Database, { writers }: Horizon): Promise<boolean> {
  return db.value(
    `exists (select from taskledger._event_writers() as writer
      where writer = 'prepared' or writer = any ($1::text::text[]))`,
    [arrayOf(writers)],
  );
}

/** Returns false if another sealer, a prune or an erasure came first. */
export function appendSeal(db: Database, seal: Seal, saltKeys: number[]): Promise<boolean> {
  const ids = saltKeys.filter((key) => key > 0);
  return db.value(
    `taskledger._append_seal(row(
      $1, $2, 'epoch'::timestamptz + $3::bigint * interval '1 microsecond', $4, $5, $6,
      $7::text::json, $8::bytea, $9::bytea, $10::text::bigint[], $11::bytea)::taskledger.seals)`,
    [
      seal.position,
      seal.size,
      seal.at,
      seal.issued,
      ids[0] ?? null,
      ids.at(-1) ?? null,
      JSON.stringify(seal.open),
      seal.peaks,
      seal.leaves,
      arrayOf(saltKeys),
      seal.salts,
    ],
  );
}

/** For each of these events, how many its task had before it. */
export async function countEarlier(db: Database, events: StoredEvent[]): Promise<number[]> {
  if (events.length === 0) return [];
  return db.value("taskledger._count_earlier($1::text::bigint[], $2::text::uuid[])", [
    arrayOf(events.map(({ id }) => id)),
    arrayOf(events.map(({ taskId }) => taskId as string)),
  ]);
}
