import { sql } from "drizzle-orm";
import { batched } from "../db/batch.js";
import type { Database } from "../db/database.js";
import type { Queryable } from "../db/driver.js";
import { type Transaction, valueIn } from "../db/host-transaction.js";
import { generateTaskId } from "./id.js";
import type { Answer } from "./question.js";
import { taskColumns } from "./read.js";
import type { Task } from "./task.js";

interface Submission {
  tool: string;
  arguments: unknown;
  /** For a unique tool, the arguments as its schema completes them. */
  normalized?: unknown;
  owner: string;
  scopes: string[];
  actor: string;
  ttlMs?: number;
  pollIntervalMs?: number;
  priority?: number;
  runAt?: Date;
  /** No worker runs it: someone else will finish it. */
  external?: boolean;
  idempotencyKey?: string;
  /** Refuses the task if its owner has this many unfinished. */
  maxUnfinished?: number;
  answers?: [string, Answer][];
  traceparent?: string;
  /** The task whose handler called `ledger.submit`. */
  submittedIn?: string;
  scheduledAt?: Date;
  call?: NotedCall;
}

/** The row of `plain_calls` that is stored with a new task. */
export interface NotedCall {
  key: string;
  sentKey: string;
  holder: string;
  request: string | undefined;
}

export interface Submitted {
  task: Task;
  /** False when the idempotency key named an earlier task, or the start joined one. */
  created: boolean;
}

const QUIET_MS = 10;

/** As `_insert_tasks` reads it, with no id yet. */
function encode(submission: Submission): string {
  const answers = submission.answers?.map(([name, answer]) => [name, JSON.stringify(answer)]);
  return JSON.stringify({
    ...submission,
    arguments: JSON.stringify(submission.arguments),
    normalized: JSON.stringify(submission.normalized),
    answers: answers && Object.fromEntries(answers),
  });
}

function withId(id: string | undefined, encoded: string): string {
  return `{"id":"${id}",${encoded.slice(1)}`;
}

function withIds(batch: string[]): { ids: string[]; requests: string } {
  // Sorted, so that ids of one millisecond keep their order and indexes grow at one end.
  const ids = batch.map(generateTaskId).sort();
  return {
    ids,
    requests: `[${batch.map((encoded, index) => withId(ids[index], encoded)).join()}]`,
  };
}

/**
 * Selects the tasks that `start` returns. A call is stored in the same statement as its task, or a
 * kill between the two would leave a task that no repeat finds. Other starts do not pay for that.
 */
function selectStarted(start: string, withCalls: boolean, requests = "$1::text::json"): string {
  if (!withCalls) return `select ${taskColumns(false)} from taskledger.${start} t`;
  return `
    with t as materialized (select * from taskledger.${start}), noted as (
      insert into taskledger.plain_calls (task_id, key, sent_key, holder, request, opened_at)
      select r.id, call ->> 'key', call ->> 'sentKey', (call ->> 'holder')::uuid, call ->> 'request', now()
      from json_to_recordset(${requests}) as r (id uuid, call json)
      where r.id in (select id from t))
    select ${taskColumns(false)} from t`;
}

type Submit = (submission: Submission) => Promise<Submitted>;

/** The promise resolves once the task is committed. */
export function createSubmitter(db: Database): Submit {
  const [submit, submitCall] = [submitterOf(db, false), submitterOf(db, true)];
  return (submission) => (submission.call ? submitCall : submit)(submission);
}

function submitterOf(db: Database, withCalls: boolean): Submit {
  let hintInsideAfter = 0;
  const insert = batched(
    async (batch: string[]) => {
      const { ids, requests } = withIds(batch);
      // A hint inside the commit saves a round trip, but holds NOTIFY's lock while the commit is
      // flushed. So it is done only when submits are rare.
      const hintInside = performance.now() > hintInsideAfter;
      const rows = await db.query<Task>(
        selectStarted("_insert_tasks($1::text::json, $2)", withCalls),
        [requests, hintInside],
      );
      if (!hintInside) db.hints.send("queued");
      hintInsideAfter = performance.now() + QUIET_MS;
      const byId = new Map(rows.map((task) => [task.id, task]));
      return ids.map((id) => byId.get(id));
    },
    (encoded) => encoded.length,
  );
  const joinOrInsert = batched(
    async (batch: string[]) => {
      const { ids, requests } = withIds(batch);
      const rows = await db.query<Task>(selectStarted("_try_submit($1::text::json)", withCalls), [
        requests,
      ]);
      return rows.map((task, index) => ({ task, created: task.id === ids[index] }));
    },
    (encoded) => encoded.length,
  );

  return async (submission) => {
    const { idempotencyKey, maxUnfinished, answers } = submission;
    let submitted: Submitted | undefined;
    if ((idempotencyKey ?? maxUnfinished ?? answers) === undefined) {
      const encoded = encode(submission);
      const task = await insert(encoded);
      if (task) return { task, created: true };
      // The tool is unique. If this batch would have to wait, each submission is sent on its own.
      submitted = await joinOrInsert(encoded);
    }
    submitted ??= await submitOne(db, submission);
    if (submitted.created) db.hints.send("queued");
    return submitted;
  };
}

export async function submitOne(db: Queryable, submission: Submission): Promise<Submitted> {
  const id = generateTaskId();
  const [task] = (await db.query(
    selectStarted(
      "_submit($1::text::json)",
      submission.call !== undefined,
      "json_build_array($1::text::json)",
    ),
    [withId(id, encode(submission))],
  )) as [Task];
  return { task, created: task.id === id };
}

/** The task exists, and workers hear of it, only if the caller commits. */
export function submitIn(transaction: Transaction, submission: Submission): Promise<string> {
  const json = encode(submission);
  return valueIn(transaction, sql<string>`taskledger._submit_in_transaction(${json}::text::json)`);
}

export function countUnfinished(db: Database, owner: string, atMost: number): Promise<number> {
  return db.value("taskledger._count_unfinished($1, $2)", [owner, atMost]);
}
