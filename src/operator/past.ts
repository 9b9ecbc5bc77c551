// A task's long lists as its page shows them: a stretch at a time, from any offset.

import {
  and,
  type Column,
  count,
  eq,
  gt,
  inArray,
  notInArray,
  type SQL,
  type Subquery,
  sql,
} from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskEvents, taskSteps } from "../db/schema/index.js";
import { BOOKKEEPING } from "../db/schema/steps.js";
import type { Statement } from "../db/statement.js";
import { type FileSummary, filesOf } from "../files/store.js";

type TaskEvent = typeof taskEvents.$inferSelect;
type TaskStep = typeof taskSteps.$inferSelect;

export const STRETCH = 50;

export interface Stretch<Row> {
  rows: Row[];
  /** How many come before the first of `rows`. */
  from: number;
  total: number;
}

/** The offset of the page. Without `wanted`, that of the last page. */
export function startOfStretch(total: number, wanted = Infinity): number {
  return wanted < total ? wanted : Math.max(0, total - STRETCH);
}

/** `page` selects the rows of `all` from an offset on. */
async function readStretch<Row>(
  db: Database,
  all: Subquery,
  wanted: number | undefined,
  page: (offset: number) => Statement<Row[]>,
): Promise<Stretch<Row>> {
  const [counted] = await db.run(build.select({ total: count().as("total") }).from(all));
  const total = counted?.total ?? 0;
  const from = startOfStretch(total, wanted);
  return { rows: await db.run(page(from)), from, total };
}

export const VALUE_SHOWN = 200;

export interface StepLine extends Pick<TaskStep, "kind" | "name" | "state" | "message"> {
  /** The start of its JSON. It is longer than VALUE_SHOWN if there is more. */
  value: string | null;
  /** It is the failure of a step that then succeeded. */
  overcome: boolean;
  /** It is a call or a map whose child failed, and the handler has acted on that. */
  childFailed: boolean;
  /** Why a resume cannot start from it. */
  refusal: string | null;
}

export function stepsOf(id: string) {
  return build
    .select()
    .from(taskSteps)
    .where(and(eq(taskSteps.taskId, id), notInArray(taskSteps.kind, [...BOOKKEEPING])));
}

/** Whether the step that an entry is named after has a value. A failed try keeps its entry even so. */
export function hasSucceeded(entries: string): SQL {
  return sql.raw(`exists (select from taskledger.task_steps done
    where (done.task_id, done.kind, done.name) = (${entries}.task_id, 'step', ${entries}.name))`);
}

export function readSteps(db: Database, id: string, from?: number): Promise<Stretch<StepLine>> {
  return readStretch(db, stepsOf(id).as("steps"), from, (offset) => {
    // Paged first, so that the values of skipped rows are never read.
    const page = stepsOf(id)
      .orderBy(taskSteps.createdAt, taskSteps.kind, taskSteps.name)
      .offset(offset)
      .limit(STRETCH)
      .as("page");
    const { kind, name, state, inside } = page;
    // The stored message may promise another try, which has since been made or never will be.
    const message = sql<string | null>`coalesce(case when ${kind} = 'failure' and ${state} <> 'done'
      then taskledger.readable(${page.value}) #>> '{error,message}' end, ${page.message})`.as(
      "message",
    );
    const value = sql<string | null>`left(${page.value}::text, ${VALUE_SHOWN + 1})`.as("value");
    const overcome = sql<boolean>`${kind} = 'failure' and ${hasSucceeded("page")}`.as("overcome");
    const childFailed =
      sql<boolean>`${kind} = 'children' and (${page.blamed} or ${page.nextCalls} is not null)`.as(
        "child_failed",
      );
    const refusal = sql<string | null>`taskledger._from_refusal(${name}, ${inside})`.as("refusal");
    return build
      .select({ kind, name, state, message, value, overcome, childFailed, refusal })
      .from(page)
      .orderBy(page.createdAt, kind, name);
  });
}

export function readFiles(db: Database, id: string, from?: number): Promise<Stretch<FileSummary>> {
  const files = filesOf(id).as("files");
  return readStretch(db, files, from, (offset) =>
    build.select().from(files).orderBy(files.createdAt, files.name).offset(offset).limit(STRETCH),
  );
}

export interface EventLine extends Pick<TaskEvent, "id" | "at" | "actor" | "dbUser" | "message"> {
  /** `error_result` stands in for the `completed` of a task that returned one. */
  event: string;
}

export function readEvents(db: Database, id: string, from?: number): Promise<Stretch<EventLine>> {
  const { taskId, at, actor, dbUser, message } = taskEvents;
  const event =
    sql<string>`case when ${taskEvents.event} = 'completed' and taskledger._ended_in_error(${taskId})
    then 'error_result' else ${taskEvents.event} end`.as("event");
  const events = build
    .select({ id: taskEvents.id, event, at, actor, dbUser, message })
    .from(taskEvents)
    .where(eq(taskId, id))
    .as("events");
  return readStretch(db, events, from, (offset) =>
    build.select().from(events).orderBy(events.id).offset(offset).limit(STRETCH),
  );
}

const ATTEMPT_EVENTS = ["started", "completed", "failed", "cancelled", "retrying", "lease_lapsed"];

export interface TaskAttempt {
  attempt: number;
  startedAt: Date;
  endedAt: Date | null;
  /** The event that ended it. */
  ending: string | null;
  message: string | null;
}

export function attemptsOf(id: string) {
  const { attempt, at, event, message } = taskEvents;
  const ofEnd = sql`filter (where ${event} <> 'started')`;
  const atEnd = (column: Column) =>
    sql<string | null>`(array_agg(${column} order by ${taskEvents.id}) ${ofEnd})[1]`;
  return build
    .select({
      attempt: sql<number>`${attempt}`.as("attempt"),
      startedAt: sql<Date>`min(${at})`.as("started_at"),
      endedAt: sql<Date | null>`min(${at}) ${ofEnd}`.as("ended_at"),
      ending: atEnd(event).as("ending"),
      message: atEnd(message).as("message"),
    })
    .from(taskEvents)
    .where(and(eq(taskEvents.taskId, id), gt(attempt, 0), inArray(event, ATTEMPT_EVENTS)))
    .groupBy(attempt);
}

export function readAttempts(
  db: Database,
  id: string,
  from?: number,
): Promise<Stretch<TaskAttempt>> {
  const attempts = attemptsOf(id).as("attempts");
  return readStretch(db, attempts, from, (offset) =>
    build.select().from(attempts).orderBy(sql`${attempts.attempt}`).offset(offset).limit(STRETCH),
  );
}
