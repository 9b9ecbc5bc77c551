// Which tasks an operator means: in a list, or to cancel or retry. The task's alias is `t`.
import { and, type SQL, sql } from "drizzle-orm";
import { z } from "zod";
import { TASK_STATUSES } from "../db/schema/statuses.js";
import { isTaskId } from "../task/id.js";
import { fitText, identifier } from "../text.js";
import { duration, LONGEST_WAIT_MS } from "../units.js";

// Spelled so that each has an index.
const PENDING = sql`t.finished_at is null and t.worker is null`;
const RUNNING = sql`t.worker is not null`;
export const UNFINISHED = sql`((${PENDING}) or ${RUNNING})`;

const waitingFor = (what: string): SQL => sql`${PENDING} and t.waiting_for = ${literal(what)}`;

/** What a task in each phase has, in terms that the planner can estimate. `_phase` decides. */
const SIGNS_OF_PHASE = {
  queued: sql`${PENDING} and t.queued_at is not null`,
  scheduled: sql`t.wake_at is not null and t.failures = 0`,
  running: RUNNING,
  "backing off": sql`t.wake_at is not null
    and (t.failures > 0 or t.waiting_for in ('backoff', 'retry_after'))`,
  sleeping: waitingFor("sleep"),
  "waiting for an answer": waitingFor("answer"),
  "waiting for a signal": waitingFor("signal"),
  "waiting for a message": waitingFor("message"),
  "waiting for children": waitingFor("children"),
  "waiting for its turn": waitingFor("turn"),
  "waiting for an outside worker": sql`${PENDING} and t.queued_at is null and t.wake_at is null`,
  finished: sql`t.finished_at is not null`,
  expired: sql`t.expires_at <= now()`,
};

export const PHASES = Object.keys(SIGNS_OF_PHASE) as (keyof typeof SIGNS_OF_PHASE)[];

const MAX_TEXT = 1000;
const age = duration.pipe(z.number().max(LONGEST_WAIT_MS));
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
    phase: z.enum(PHASES),
    tool: identifier,
    owner: identifier,
    parent: z.string().trim().toLowerCase().refine(isTaskId, "expected a task's whole id"),
    schedule: identifier,
    message: text,
    isError: z.union([z.boolean(), z.stringbool()], "expected true or false"),
    olderThan: age,
    newerThan: age,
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

const ago = (ms: number): SQL => sql`now() - taskledger._ms(${ms})`;

/** The conditions that cost little for each row. */
export function byColumns(filter: TaskFilter): SQL | undefined {
  return and(
    when(filter.status, (status) => sql`t.status = ${literal(status)}`),
    filter.status === "working" ? UNFINISHED : undefined,
    when(filter.phase, (phase) => SIGNS_OF_PHASE[phase]),
    // The planner would take a bare comparison for rare, and sort every task in the phase.
    when(filter.phase, (phase) => sql`coalesce(taskledger._phase(t) = ${literal(phase)}, false)`),
    when(filter.tool, (tool) => sql`t.tool = ${tool}`),
    when(filter.owner, (owner) => sql`t.owner = ${owner}`),
    when(filter.parent, (parent) => sql`t.parent_id = ${parent}::uuid`),
    when(filter.schedule, (schedule) => sql`t.schedule = ${schedule}`),
    when(filter.isError, (isError) => (isError ? sql`t.is_error` : sql`not t.is_error`)),
    when(filter.olderThan, (ms) => sql`t.created_at < ${ago(ms)}`),
    when(filter.newerThan, (ms) => sql`t.created_at > ${ago(ms)}`),
    when(
      filter.newerThan,
      (ms) => sql`t.id >= ${firstIdAt(Date.now() - ms - CLOCK_SKEW_MS)}::uuid`,
    ),
  );
}

/** The conditions that read through text, which no index helps. */
export function byText({ search, message }: TaskFilter): SQL | undefined {
  return and(
    when(search, found),
    when(message, (part) => contains(sql`concat_ws(e'\n', t.last_error, t.status_message)`, part)),
  );
}

function found(search: string): SQL {
  // Some writers of JSON escape characters that need no escape. Reading it undoes that.
  const json = sql`case when strpos(t.arguments::text, ${"\\u"}) > 0 or strpos(t.arguments::text, ${"\\/"}) > 0
    then taskledger.readable(t.arguments)::text else t.arguments::text end`;
  const exactly = contains(json, JSON.stringify(search).slice(1, -1));
  // That is slow, and none escapes these characters, so most tasks are ruled out before it.
  const inArguments = /^[\w .,:@%-]+$/.test(search)
    ? sql`(${contains(sql`t.arguments::text`, search)} and ${exactly})`
    : exactly;
  // A shorter end would be that of too many ids.
  if (!/^[\da-f-]{4,36}$/i.test(search)) return inArguments;
  return sql`(t.id::text like ${`%${search.toLowerCase()}`} or ${inArguments})`;
}

function contains(whole: SQL, part: string): SQL {
  return sql`strpos(lower(${whole}), lower(${part})) > 0`;
}

function firstIdAt(ms: number): string {
  return Math.max(0, ms).toString(16).padStart(12, "0").padEnd(32, "0");
}
