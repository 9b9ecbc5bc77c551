// A task's steps and events, a stretch at a time: a task can have a hundred thousand of each.
import type { Database } from "../db/database.js";
import type { TaskEvent, TaskStep } from "./overview.js";

export const STRETCH = 50;

export interface Stretch<Row> {
  rows: Row[];
  /** How many come before the first of `rows`. */
  from: number;
  total: number;
}

/** Without `wanted`, the last stretch. */
export function startOfStretch(total: number, wanted = Infinity): number {
  return wanted < total ? wanted : Math.max(0, total - STRETCH);
}

async function readStretch<Row>(
  db: Database,
  id: string,
  wanted: number | undefined,
  { columns, source, order }: { columns: string; source: string; order: string },
): Promise<Stretch<Row>> {
  const total = await db.value<number>(`(select count(*) from ${source})`, [id]);
  const from = startOfStretch(total, wanted);
  const rows = await db.query<Row>(
    `select ${columns} from (
       select * from ${source} order by ${order} offset $2 limit ${STRETCH}) as stretch
     order by ${order}`,
    [id, from],
  );
  return { rows, from, total };
}

export const VALUE_SHOWN = 200;

export interface StepLine extends Pick<TaskStep, "kind" | "name" | "state" | "message"> {
  /** The start of its JSON. It is longer than VALUE_SHOWN if there is more. */
  value: string | null;
}

export function readSteps(db: Database, id: string, from?: number): Promise<Stretch<StepLine>> {
  return readStretch(db, id, from, {
    columns: `kind, name, state, message, left(value::text, ${VALUE_SHOWN + 1}) as value`,
    source: "taskledger.task_steps where task_id = $1 and kind <> 'defaults'",
    order: "created_at, kind, name",
  });
}

export type EventLine = Pick<TaskEvent, "id" | "event" | "at" | "actor" | "dbUser" | "message">;

export function readEvents(db: Database, id: string, from?: number): Promise<Stretch<EventLine>> {
  return readStretch(db, id, from, {
    columns: "id, event, at, actor, db_user, message",
    source: "taskledger.task_events where task_id = $1",
    order: "id",
  });
}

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
  return readStretch(db, id, from, {
    columns: "*",
    source: `(
      select attempt, min(at) as started_at, min(at) filter (where event <> 'started') as ended_at,
        (array_agg(event order by id) filter (where event <> 'started'))[1] as ending,
        (array_agg(message order by id) filter (where event <> 'started'))[1] as message
      from taskledger.task_events
      where task_id = $1 and attempt > 0
        and event in ('started', 'completed', 'failed', 'cancelled', 'retrying', 'lease_lapsed')
      group by attempt) as attempts`,
    order: "attempt",
  });
}

export interface Standing {
  stepsDone: number;
  /** The step whose failure ended the latest attempt, or that waits for another try. */
  failedStep: string | null;
}

export async function readStanding(db: Database, id: string): Promise<Standing> {
  const [standing] = await db.query<Standing>(
    `select count(*) filter (where kind = 'step') as steps_done,
       (array_agg(name order by blamed desc, settled_at desc)
         filter (where kind = 'failure' and (blamed or state in ('again', 'waiting'))))[1]
         as failed_step
     from taskledger.task_steps where task_id = $1`,
    [id],
  );
  return standing as Standing;
}
