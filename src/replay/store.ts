// A task's journal is its rows of task_steps. Each write is fenced by the lease, and gives
// undefined if the lease is lost or the row is locked.

import { eq, sql } from "drizzle-orm";
import { batched } from "../db/batch.js";
import { inChunks } from "../db/chunks.js";
import { build, type Database } from "../db/database.js";
import { taskSteps } from "../db/schema/index.js";
import type { Attempt } from "../queue/attempt.js";
import { type Lease, leaseParams } from "../queue/store.js";
import type { Entry, WaitReply, WaitRequest, Write } from "./entry.js";

type Sized = Entry & { bytes: number | null };

const valueBytes = sql<number | null>`octet_length(${taskSteps.value}::text)`;
const JOURNAL = build
  .select({
    kind: taskSteps.kind,
    name: taskSteps.name,
    state: taskSteps.state,
    seq: taskSteps.seq,
    tries: taskSteps.tries,
    by: sql<string | null>`${taskSteps.settledBy}`.as("by"),
    approvers: taskSteps.approvers,
    callSeq: taskSteps.callSeq,
    optional: taskSteps.optional,
    nextCalls: taskSteps.nextCalls,
    namesakes: taskSteps.namesakes,
    asked: sql<Entry["asked"]>`
      case ${taskSteps.kind} when 'children' then ${taskSteps.request} end`.as("asked"),
    bytes: valueBytes.as("bytes"),
    value: sql<string | null>`case when ${valueBytes} <= 1024 then ${taskSteps.value}::text end`.as(
      "value",
    ),
  })
  .from(taskSteps)
  .where(eq(taskSteps.taskId, sql.placeholder("id")));

export async function loadJournal(db: Database, id: string): Promise<Entry[]> {
  return withValues(db, id, await db.run(JOURNAL, { values: { id } }));
}

/** Reads the values that were too large for the first statement. */
async function withValues(db: Database, id: string, entries: Sized[]): Promise<Entry[]> {
  const large = entries.filter(({ bytes, value }) => bytes !== null && value === null);
  for (const { items, bytes } of inChunks(large, (entry) => entry.bytes ?? 0)) {
    const rows = await db.query<Pick<Entry, "value">>(
      `select (select s.value::text from taskledger.task_steps s
         where (s.task_id, s.kind, s.name) = ($1, e.kind, e.name)) as value
       from unnest($2::text[], $3::text[]) with ordinality as e (kind, name, n) order by e.n`,
      [id, items.map(({ kind }) => kind), items.map(({ name }) => name)],
      bytes,
    );
    for (const [index, entry] of items.entries()) entry.value = rows[index]?.value ?? null;
  }
  return entries;
}

export type JournalWriter = (item: { lease: Lease; writes: Write[] }) => Promise<true | undefined>;

/** For one worker. The entries of all its tasks share a statement. */
export function createJournalWriter(db: Database): JournalWriter {
  return batched(
    async (batch: Parameters<JournalWriter>[0][]) => {
      const writes = batch.flatMap((item) => item.writes);
      const places = await db.value<number[]>(
        `taskledger._write_journals(
           $1, $2::uuid[], $3::int[], $4::text[], $5::text[], $6::int[], $7::text[], $8::text[])`,
        [
          ...leaseParams(batch.flatMap((item) => item.writes.map(() => item.lease))),
          writes.map(({ kind }) => kind),
          writes.map(({ name }) => name),
          writes.map(({ seq }) => seq),
          writes.map(({ value }) => value),
          writes.map(detailsOf),
        ],
      );
      const saved = new Set(places.map((place) => writes[place - 1]));
      return batch.map((item) => item.writes.every((write) => saved.has(write)) || undefined);
    },
    ({ writes }) => writes.reduce((sum, { value }) => sum + (value?.length ?? 0), 0),
  );
}

export type LiveRenewer = (attempt: Attempt) => Promise<unknown>;

/**
 * Extends rows of live_attempts, for one worker. They share a statement, because renewals of leases
 * queue behind it. A row is locked only by whoever deletes it.
 */
export function createLiveRenewer(db: Database): LiveRenewer {
  return batched(async (batch: Attempt[]) => {
    await db.urgentQuery(
      `update taskledger.live_attempts set alive_until = now() + taskledger._ms($4)
       where ctid = any (array(
         select ctid from taskledger.live_attempts
         where worker = $1 and (task_id, token) in (select * from unnest($2::uuid[], $3::int[]))
         for no key update skip locked))`,
      [...leaseParams(batch), batch[0]?.host.settings.lease],
    );
    return batch;
  });
}

/** What most steps do not have. */
function detailsOf(write: Write): string | null {
  const { failure, state, tries, callSeq, inside, nextCalls, namesakes, tokens, startedAt } = write;
  if ((failure ?? callSeq ?? inside ?? tokens ?? startedAt) === undefined) return null;
  const startedMsAgo = startedAt && Math.floor(performance.now() - startedAt);
  const place = { callSeq, inside, nextCalls, namesakes };
  const details = { ...failure, ...tokens, ...place, state, tries, startedMsAgo };
  return JSON.stringify(details, (_, value) => value ?? undefined);
}

export async function checkWaits(
  db: Database,
  { id, worker, token }: Lease,
  { open, opened, withdrawn, nextSeq, park }: WaitRequest,
): Promise<WaitReply | undefined> {
  const reply = await db.value<(WaitReply & { settled: Sized[] }) | null>(
    `taskledger._wait(
       $1, $2, $3, $4::text[], $5::text[], $6::text::json, $7::text::json, $8, $9)`,
    [
      id,
      worker,
      token,
      open.map(({ kind }) => kind),
      open.map(({ name }) => name),
      JSON.stringify(opened),
      JSON.stringify(withdrawn),
      nextSeq,
      park,
    ],
  );
  return reply ? { ...reply, settled: await withValues(db, id, reply.settled) } : undefined;
}

export interface RetryPolicy {
  maxAttempts: number;
  backoffMs: number;
}

/** A step's `retry` has the same defaults as a task's, which the database keeps. */
export async function readDefaultRetry(db: Database): Promise<RetryPolicy> {
  const [policy] = await db.query("select max_attempts, backoff_ms from taskledger._policy(null)");
  return policy as RetryPolicy;
}
