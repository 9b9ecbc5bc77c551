import { setTimeout as delay } from "node:timers/promises";
import { arrayOf, type IdRange } from "../audit/events.js";
import { between, without } from "../audit/ranges.js";
import type { Database } from "../db/database.js";
import { type Cursor, formatCursor } from "./cursor.js";
import type { LedgerEvent } from "./event.js";

/** How often streams, webhooks and hooks look at the history. */
export const FEED_POLL_MS = 500;

const PAGE_ROWS = 2000;
// Keeps a cursor small enough for a request. At this limit, a reader reads only its open ids.
const MAX_OPEN_RANGES = 5000;
// How far back a new reader looks for the ids of a transaction that stays open.
const LOOK_BACK_IDS = 1_000_000;
// Long enough for the queue's own transactions to end.
const WRITER_WAITS_MS = [5, 20];

type Row = Pick<Cursor, "top" | "at">;

/** The newest committed row, and the transactions that may still hold lower ids. */
interface Horizon extends Row {
  writers: string[];
}

/** One look at the history. Readers that have the same cursor share its reads. */
interface Look extends Row {
  /** An id up to this one that has no row will never get one. */
  settled: number;
  pages: Map<string, Promise<Page>>;
}

interface Found {
  rewoundTo?: Row;
  prunedThrough: number;
  isFull: boolean;
  events: LedgerEvent[];
  seen: IdRange[];
  newest: Row | null;
}

export interface Page {
  /** Everyone's, in order. */
  events: LedgerEvent[];
  /** Unread rows were pruned, or lost to a restore. */
  truncated: boolean;
  hasMore: boolean;
  /** The cursor after the page, or after its event with this id. */
  after(id?: number): Cursor;
}

/**
 * Reads events from the history. An id without a row stays unread until every transaction that
 * could hold it has ended, so a long transaction delays only its own events. It runs no statement
 * unless it is asked.
 */
export class Feed {
  #settled = 0;
  /** The oldest horizon whose writers were not yet seen to end. */
  #unsettled: Horizon | undefined;
  #latest: { look: Promise<Look>; since: number } | undefined;

  constructor(private readonly db: Database) {}

  /** The cursor after everything that is committed now. */
  async present(): Promise<Cursor> {
    const { top, at } = await this.#look(0);
    for (const ms of WRITER_WAITS_MS) {
      if (this.#settled >= top) break;
      await delay(ms);
      await this.#look(0);
    }
    if (this.#settled >= top) return { top, at, open: [] };
    const open = await this.db.value<IdRange[]>(
      `(with floor as (
         select greatest($1::bigint, (select pruned_through from taskledger.ledger)) as id)
       select coalesce(json_agg(array[before + 1, id - 1] order by id), '[]') from (
         select e.id, lag(e.id, 1, floor.id) over (order by e.id) as before
         from floor join taskledger.task_events e on e.id > floor.id and e.id <= $2::bigint
       ) as ids where id > before + 1)`,
      [Math.max(this.#settled, top - LOOK_BACK_IDS), top],
    );
    return { top, at, open: open.slice(-MAX_OPEN_RANGES / 2) };
  }

  /** With `maxAgeMs`, it may leave out what was committed that recently, and share the work. */
  async read(cursor: Cursor, maxAgeMs = 0): Promise<Page> {
    const look = await this.#look(maxAgeMs);
    const key = formatCursor(cursor);
    const page = look.pages.get(key) ?? this.#readPage(cursor, look);
    // A reader that is far behind shares its pages with nobody, and they are large.
    if (look.top - cursor.top < 10 * PAGE_ROWS) look.pages.set(key, page);
    return page;
  }

  #look(maxAgeMs: number): Promise<Look> {
    const now = performance.now();
    if (!this.#latest || now - this.#latest.since >= maxAgeMs)
      this.#latest = { look: this.#takeLook(), since: now };
    return this.#latest.look;
  }

  async #takeLook(): Promise<Look> {
    const earlier = this.#unsettled;
    const settled = this.#settled;
    // The locks are read after the statement's snapshot is taken, and only if there is news.
    const [horizon = { top: 0, at: 0, writers: [] }] = await this.db.query<Horizon>(
      `select id as top, taskledger._epoch_ms(at) as at,
         to_json(array(select taskledger._event_writers() where id <> $1::bigint)) as writers
       from (select id, at from taskledger.task_events order by id desc limit 1) as newest`,
      [settled],
    );
    // The database was restored to an earlier state.
    if (horizon.top < Math.max(settled, earlier?.top ?? 0)) {
      this.#settled = 0;
      this.#unsettled = undefined;
    }
    const hasEnded = (writer: string): boolean =>
      !horizon.writers.includes(writer) && !horizon.writers.includes("prepared");
    if (horizon.writers.length === 0) {
      this.#settled = Math.max(this.#settled, horizon.top);
      this.#unsettled = undefined;
    } else if (!earlier || earlier.writers.every(hasEnded)) {
      this.#settled = Math.max(this.#settled, Math.min(earlier?.top ?? 0, horizon.top));
      this.#unsettled = horizon;
    }
    return { top: horizon.top, at: horizon.at, settled: this.#settled, pages: new Map() };
  }

  async #readPage(cursor: Cursor, look: Look): Promise<Page> {
    const empty = { events: [], truncated: false, hasMore: false, after: () => cursor };
    if (cursor.open.length === 0 && cursor.top === look.top && cursor.at === look.at) return empty;

    const goesOn = look.top > cursor.top && cursor.open.length < MAX_OPEN_RANGES;
    const wanted: IdRange[] = goesOn ? [...cursor.open, [cursor.top + 1, look.top]] : cursor.open;
    const found = await this.db.value<Found>(
      `taskledger._read_history($1::text::bigint[], $2::text::bigint[], $3, $4, ${PAGE_ROWS})`,
      [
        arrayOf(wanted.map(([first]) => first)),
        arrayOf(wanted.map(([, last]) => last)),
        cursor.top,
        cursor.at,
      ],
    );
    if (found.rewoundTo) {
      const rewound = { ...found.rewoundTo, open: between(cursor.open, 1, found.rewoundTo.top) };
      return { ...empty, truncated: true, hasMore: true, after: () => rewound };
    }

    const { top, at } = found.newest && found.newest.top > cursor.top ? found.newest : cursor;
    const unread = between(wanted, 1, top);
    const reach = found.isFull ? (found.newest as Row).top : top;
    const gone = between(without(unread, found.seen), 1, Math.min(reach, look.settled));
    return {
      events: found.events,
      truncated: between(gone, 1, found.prunedThrough).length > 0,
      hasMore: found.isFull,
      after(id = top) {
        const open = without(without(unread, between(found.seen, 1, id)), between(gone, 1, id));
        return { top, at, open };
      },
    };
  }
}
