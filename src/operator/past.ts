// A task's steps and events, a page at a time: a task can have a hundred thousand of each.

import {
  and,
  type Column,
  count,
  eq,
  gt,
  inArray,
  notInArray,
  type Subquery,
  sql,
} from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskEvents, taskSteps } from "../db/schema/index.js";
import { BOOKKEEPING } from "../db/schema/steps.js";
import type { Statement } from "../db/statement.js";
import type { TaskEvent, TaskStep } from "./overview.js";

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
}

export function readSteps(db: Database, id: string, from?: number): Promise<Stretch<StepLine>> {
  const steps = () =>
    build
      .select()
      .from(taskSteps)
      .where(and(eq(taskSteps.taskId, id), notInArray(taskSteps.kind, [...BOOKKEEPING])));
  return readStretch(db, steps().as("steps"), from, (offset) => {
    // Paged first, so that the values of skipped rows are never read.
    const page = steps()
      .orderBy(taskSteps.createdAt, taskSteps.kind, taskSteps.name)
      .offset(offset)
      .limit(STRETCH)
      .as("page");
    const { kind, name, state, message } = page;
    const value = sql<string | null>`left(${page.value}::text, ${VALUE_SHOWN + 1})`.as("value");
    return build
      .select({ kind, name, state, message, value })
      .from(page)
      .orderBy(page.createdAt, kind, name);
  });
}

export type EventLine = Pick<TaskEvent, "id" | "event" | "at" | "actor" | "dbUser" | "message">;

export function readEvents(db: Database, id: string, from?: number): Promise<Stretch<EventLine>> {
  const { event, at, actor, dbUser, message } = taskEvents;
  const events = build
    .select({ id: taskEvents.id, event, at, actor, dbUser, message })
    .from(taskEvents)
    .where(eq(taskEvents.taskId, id))
    .as("events");
  return readStretch(db, events, from, (offset) =>
    build.select().from(events).orderBy(events.id).offset(offset).limit(STRETCH),
  );
}

const ATTEMPT_EVENTS = ["started", "completed", "failed", "cancelled", "retrying", "lease_lapsed"];

export interface AttemptLine {
  attempt: number;
  startedAt: Date;
  endedAt: Date | null;
  ending: string | null;
  message: string | null;
}

export function readAttempts(
  db: Database,
  id: string,
  from?: number,
): Promise<Stretch<AttemptLine>> {
  const { attempt, at, event, message } = taskEvents;
  const ofEnd = sql`filter (where ${event} <> 'started')`;
  const atEnd = (column: Column) =>
    sql<string | null>`(array_agg(${column} order by ${taskEvents.id}) ${ofEnd})[1]`;
  const attempts = build
    .select({
      attempt: sql<number>`${attempt}`.as("attempt"),
      startedAt: sql<Date>`min(${at})`.as("started_at"),
      endedAt: sql<Date | null>`min(${at}) ${ofEnd}`.as("ended_at"),
      ending: atEnd(event).as("ending"),
      message: atEnd(message).as("message"),
    })
    .from(taskEvents)
    .where(and(eq(taskEvents.taskId, id), gt(attempt, 0), inArray(event, ATTEMPT_EVENTS)))
    .groupBy(attempt)
    .as("attempts");
  return readStretch(db, attempts, from, (offset) =>
    build.select().from(attempts).orderBy(sql`${attempts.attempt}`).offset(offset).limit(STRETCH),
  );
}

export interface Standing {
  stepsDone: number;
  /** The step whose failure ended the latest attempt, or that waits for another try. */
  failedStep: string | null;
  /** Why a resume needs a step to start from, if it does. */
  refusal: string | null;
}

export async function readStanding(db: Database, id: string): Promise<Standing> {
  const { kind, name, state, blamed, settledAt } = taskSteps;
  const stepsDone = sql<number>`count(*) filter (where ${kind} = 'step')`;
  const failedStep = sql<string | null>`
    (array_agg(${name} order by ${blamed} desc, ${settledAt} desc)
      filter (where ${kind} = 'failure' and (${blamed} or ${state} in ('again', 'waiting'))))[1]`;
  const [standing] = await db.run(
    build
      .select({
        stepsDone: stepsDone.as("steps_done"),
        failedStep: failedStep.as("failed_step"),
        refusal: sql<string | null>`taskledger._resume_refusal(${id}::uuid)`.as("refusal"),
      })
      .from(taskSteps)
      .where(eq(taskSteps.taskId, id)),
  );
  return standing as Standing;
}
