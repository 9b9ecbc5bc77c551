// The history as it is sealed and verified: raw columns, through no function of our schema, in a
// form that no time zone or DateStyle changes.

import type { Query } from "../db/driver.js";
import type { taskEvents } from "../db/schema/index.js";

/** The first and last id of a run of events. */
export type IdRange = [first: number, last: number];

/** The sealed columns. A new column of the table must not change what a leaf covers. */
type Sealed =
  "id" | "taskId" | "event" | "attempt" | "tool" | "dbUser" | "owner" | "actor" | "message";

export interface StoredEvent extends Pick<typeof taskEvents.$inferSelect, Sealed> {
  /** Microseconds since 1970. */
  at: number;
  /** Any text, since the row may have been tampered with. */
  status: string | null;
  /** JSON, as it is stored. */
  detail: string | null;
}

export interface LinkedEvent extends StoredEvent {
  /** An array, as text. No leaf covers it, so it is compared with the sealed message. */
  sourceIds: string | null;
}

/** What a final event covers of its task. All but `status` are JSON, as it is stored. */
export interface Payload {
  status: string;
  arguments: string;
  result: string | null;
  error: string | null;
}

const PAGE_EVENTS = 2000;
const PAGE_BYTES = 8 * 2 ** 20;

/** Exact until the year 2106. The bounds keep `infinity`, and any other date, a safe integer. */
export const microseconds = (time: string): string =>
  `(least(greatest(date_part('epoch', ${time}), -9e9), 9e9) * 1000000)::bigint`;

export const arrayOf = (values: readonly (string | number)[]): string => `{${values.join()}}`;

/** A guess at a value's length that does not read it. Few values compress more than 50 times. */
const bytesOf = (column: string): string =>
  `coalesce(pg_column_size(${column})::bigint
    * case when pg_column_compression(${column}) is null then 1 else 50 end, 0)`;

/** True for each row up to and including the one that reaches PAGE_BYTES. */
const fits = (bytes: string): string =>
  `coalesce(sum(${bytes}) over (order by id rows between unbounded preceding and 1 preceding), 0)
    < ${PAGE_BYTES}`;

const COLUMNS = `id, task_id, ${microseconds("at")} as at, event, status, attempt, tool, db_user,
  owner, actor, message, detail::text`;

/** The first page of the events in these ranges, by id. Only an empty page means the end. */
export function readEvents(query: Query, ranges: IdRange[]): Promise<LinkedEvent[]> {
  return query(
    `select ${COLUMNS}, source_ids::text from (
      select *, ${fits(bytesOf("detail"))} as fits from (
        select e.* from unnest($1::text::bigint[], $2::text::bigint[]) as range (first, last),
        lateral (
          select * from taskledger.task_events
          where id between range.first and range.last order by id limit ${PAGE_EVENTS}
        ) as e
        order by id limit ${PAGE_EVENTS}
      ) as page
    ) as page where fits order by id`,
    [arrayOf(ranges.map(([first]) => first)), arrayOf(ranges.map(([, last]) => last))],
    PAGE_BYTES,
  );
}

export function readTaskEvents(query: Query, taskId: string): Promise<StoredEvent[]> {
  return query(`select ${COLUMNS} from taskledger.task_events where task_id = $1 order by id`, [
    taskId,
  ]);
}

/** The events of one kind that belong to these tasks. Null stands for no task. */
export function readEventsNamed(
  query: Query,
  event: "pruned" | "erased" | "removed",
  taskIds: (string | null)[],
): Promise<StoredEvent[]> {
  const ofNoTask = taskIds.includes(null) ? "or task_id is null" : "";
  return query(
    `select ${COLUMNS} from taskledger.task_events
    where (task_id = any ($1::text::uuid[]) ${ofNoTask}) and event = $2 order by id`,
    [arrayOf(taskIds.filter((id) => id !== null)), event],
  );
}

/** The payloads of those tasks that still exist, a few megabytes at a time. */
export async function* readPayloads(
  query: Query,
  taskIds: string[],
): AsyncGenerator<(Payload & { id: string })[]> {
  for (let left = taskIds; left.length > 0; ) {
    const rows = await query<Payload & { id: string; fits: boolean }>(
      `select id, fits, status,
        case when fits then arguments::text end as arguments,
        case when fits then result::text end as result,
        case when fits then error::text end as error
      from (
        select id, status, arguments, result, error,
          ${fits(["arguments", "result", "error"].map(bytesOf).join(" + "))} as fits
        from taskledger.tasks where id = any ($1::text::uuid[])
      ) as page`,
      [arrayOf(left)],
      PAGE_BYTES,
    );
    yield rows.filter((row) => row.fits);
    left = rows.filter((row) => !row.fits).map((row) => row.id);
  }
}

/** When each of these tasks finished, if it still exists. Null for one that has not. */
export async function readFinishTimes(
  query: Query,
  taskIds: string[],
): Promise<Map<string, number | null>> {
  const rows = await query<{ id: string; at: number | null }>(
    `select id, case when finished_at is not null then ${microseconds("finished_at")} end as at
    from taskledger.tasks where id = any ($1::text::uuid[])`,
    [arrayOf(taskIds)],
  );
  return new Map(rows.map(({ id, at }) => [id, at]));
}

/**
 * The number of events, and the highest id that has been given out. A sequence that is at its start
 * or behind a seal was reset, as by logical replication, so the tables are read instead.
 */
export async function measureHistory(query: Query): Promise<{ events: number; issued: number }> {
  const [row] = await query<{ events: number; issued: number }>(
    `select (select count(*) from taskledger.task_events) as events,
      case when drawn > 1 and drawn >= sealed then drawn else greatest(drawn, sealed,
        (select max(id) from taskledger.task_events where id <= ${Number.MAX_SAFE_INTEGER})) end as issued
    from (
      select last_value - (not is_called)::integer as drawn,
        coalesce((select issued from taskledger.seals order by position desc limit 1), 0) as sealed
      from taskledger.task_events_id_seq
    ) as ids`,
  );
  return row as { events: number; issued: number };
}
