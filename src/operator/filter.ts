// Which tasks an operator means: in a list, or to cancel or retry. The task's alias is `t`.
import { and, type SQL, sql } from "drizzle-orm";
import { z } from "zod";
import { FATES, type Fate } from "../db/schema/fates.js";
import { TASK_STATUSES } from "../db/schema/statuses.js";
import { stuckUndos } from "../db/schema/views.js";
import { isTaskId, taskIdIn } from "../task/id.js";
import { fitText, identifier } from "../text.js";
import { duration, LONGEST_WAIT_MS } from "../units.js";

// Spelled so that each half has an index.
export const UNFINISHED = sql`((t.finished_at is null and t.worker is null) or t.worker is not null)`;

/** The names that `taskledger._is_in_phase` knows. */
export const PHASES = [
  "queued",
  "scheduled",
  "running",
  "backing off",
  "sleeping",
  "waiting for an answer",
  "waiting for a signal",
  "waiting for a message",
  "waiting for children",
  "waiting for its turn",
  "waiting for earlier work",
  "waiting for an outside worker",
  "diverged",
  "finished",
  "expired",
] as const;

/** "waiting" stands for every unfinished phase but queued, running and backing off. */
export const PHASE_CHOICES = [...PHASES, "waiting"] as const;

const MAX_TEXT = 1000;
const taskId = z
  .string()
  .transform((given) => taskIdIn(given) ?? given)
  .refine(isTaskId, "expected a task's whole id, or its URL");
const A_TIME = "expected a time such as 2026-12-30T09:15Z";
// Without an offset it is UTC, as everywhere in the console.
const time = z
  .union(
    [
      z.date(),
      z.iso.date(),
      z.iso.datetime({ offset: true }),
      z.iso.datetime({ offset: true, precision: -1 }),
      z.iso.datetime({ local: true }).transform((local) => `${local}Z`),
    ],
    A_TIME,
  )
  .transform((given) => new Date(given))
  .refine((at) => at.getUTCFullYear() >= 1 && at.getUTCFullYear() <= 9999, A_TIME)
  .transform((at) => at.toISOString());
const age = duration.pipe(z.number().max(LONGEST_WAIT_MS));
const yesOrNo = z.union([z.boolean(), z.stringbool()], "expected true or false");
const text = z
  .string()
  .trim()
  .min(1)
  .max(MAX_TEXT)
  .transform((given) => fitText(given, MAX_TEXT));

export const taskFilter = z
  .strictObject({
    search: text,
    status: z.enum(TASK_STATUSES),
    phase: z.enum(PHASE_CHOICES),
    tool: identifier,
    owner: identifier,
    parent: taskId,
    root: taskId,
    worker: identifier,
    heldBy: identifier,
    leftBehind: z.enum(["all", ...FATES]),
    schedule: identifier,
    message: text,
    cause: text,
    isError: yesOrNo,
    unresolved: yesOrNo,
    refused: yesOrNo,
    stuckUndo: yesOrNo,
    olderThan: age,
    newerThan: age,
    finishedSince: time,
    finishedUntil: time,
  })
  .partial();

export type TaskFilter = z.output<typeof taskFilter>;

// Ids hold the time of the process that made them, whose clock may differ from the database's.
const CLOCK_SKEW_MS = 3_600_000;

function when<Value>(value: Value | undefined, condition: (value: Value) => SQL): SQL | undefined {
  return value === undefined ? undefined : condition(value);
}

// A bound value would miss the partial indexes. These come from our own lists.
function literal(word: string): SQL {
  return sql.raw(`'${word}'`);
}

const STUCK_UNDO = sql`t.id = any (array(select ${stuckUndos.id} from ${stuckUndos}))`;
const ago = (ms: number): SQL => sql`now() - taskledger._ms(${ms})`;

const is = (wanted: boolean, condition: SQL): SQL => (wanted ? condition : sql`not ${condition}`);

function inPhase(phase: (typeof PHASE_CHOICES)[number]): SQL {
  if (phase !== "waiting") return sql`taskledger._is_in_phase(t, ${literal(phase)})`;
  return sql`t.finished_at is null and t.worker is null and t.queued_at is null
    and ${inPhase("backing off")} is not true`;
}

// A task's row forgets its worker, and the history names it on every claim. A first claim may come
// a moment before the worker's own row.
function claimedBy(worker: string): SQL {
  const started = sql`select started_at - interval '1 minute' from taskledger.workers where id = ${worker}`;
  return sql`exists (
    select from taskledger.task_events e
    where e.task_id = t.id and e.actor = ${worker} and e.event in ('started', 'resumed')
      and e.at >= coalesce((${started}), '-infinity'))`;
}

function mayHaveCause(given: string): SQL {
  return sql`replace(coalesce(taskledger._trouble_of(t), ''), chr(1), '')
    like (select taskledger._pattern_of(taskledger._cause(${given})))`;
}

function below(root: string): SQL {
  return sql`t.id in (select * from taskledger._descendants(${root}::uuid))`;
}

function leftBy(worker: string | undefined, fate: Fate | "all"): SQL {
  const wanted = and(
    when(worker, (id) => sql`l.worker = ${id}`),
    fate === "all" ? sql`true` : sql`l.fate = ${fate}`,
  );
  return sql`t.id in (select l.task_id from taskledger.left_behind() l where ${wanted})`;
}

/** The conditions that cost little for each row. */
export function byColumns(filter: TaskFilter): SQL | undefined {
  const { root, worker, leftBehind } = filter;
  const among = and(
    when(root, below),
    when(leftBehind, (fate) => leftBy(worker, fate)),
  );
  const others = byOwnColumns(leftBehind ? { ...filter, worker: undefined } : filter);
  // `coalesce` stops the planner from using an index for `others` and rescanning `among` for each
  // row.
  return among ? and(among, others && sql`coalesce(${others}, false)`) : others;
}

function byOwnColumns(filter: TaskFilter): SQL | undefined {
  return and(
    when(filter.status, (status) => sql`t.status = ${literal(status)}`),
    filter.status === "working" ? UNFINISHED : undefined,
    when(filter.phase, inPhase),
    when(filter.tool, (tool) => sql`t.tool = ${tool}`),
    when(filter.owner, (owner) => sql`t.owner = ${owner}`),
    when(filter.parent, (parent) => sql`t.parent_id = ${parent}::uuid`),
    when(filter.worker, claimedBy),
    when(filter.heldBy, (worker) => sql`t.worker = ${worker}`),
    when(filter.schedule, (schedule) => sql`t.schedule = ${schedule}`),
    when(filter.cause, mayHaveCause),
    when(filter.isError, (wanted) => is(wanted, sql`t.is_error`)),
    when(filter.unresolved, (wanted) => is(wanted, sql`taskledger._is_unresolved(t)`)),
    when(filter.refused, (wanted) => is(wanted, sql`taskledger._is_refused(t)`)),
    when(filter.stuckUndo, (wanted) => is(wanted, STUCK_UNDO)),
    when(filter.finishedSince, (at) => sql`t.finished_at >= ${at}::text::timestamptz`),
    // A task's time has microseconds, which a Date has dropped.
    when(
      filter.finishedUntil,
      (at) => sql`t.finished_at < ${at}::text::timestamptz + interval '1 ms'`,
    ),
    when(filter.olderThan, (ms) => sql`t.created_at < ${ago(ms)}`),
    when(filter.newerThan, (ms) => sql`t.created_at > ${ago(ms)}`),
    when(
      filter.newerThan,
      (ms) => sql`t.id >= ${firstIdAt(Date.now() - ms - CLOCK_SKEW_MS)}::uuid`,
    ),
  );
}

/** The conditions that read through text, which no index helps. `search` is in search.ts. */
export function byText({ message, cause }: TaskFilter): SQL | undefined {
  return and(
    when(message, (part) => contains(sql`concat_ws(e'\n', t.last_error, t.status_message)`, part)),
    // A whole message may be given in place of its cause.
    when(
      cause,
      (given) => sql`taskledger._cause(taskledger._trouble_of(t))
        in (${given}::text, (select taskledger._cause(${given})))`,
    ),
  );
}

export function contains(whole: SQL, part: string): SQL {
  return sql`strpos(lower(${whole}), lower(${part})) > 0`;
}

function firstIdAt(ms: number): string {
  return Math.max(0, ms).toString(16).padStart(12, "0").padEnd(32, "0");
}
