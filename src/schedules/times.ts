// The scheduler's statements.

import type { Database } from "../db/database.js";
import type { Timing } from "./cron.js";

export interface DueSchedule extends Timing {
  schedule: string;
  /** In milliseconds since 1970, as `now` is. */
  from: number;
}

interface Due {
  now: number;
  due: DueSchedule[];
  /** Until the first schedule that is not yet due, if there is one. */
  waitMs: number | null;
}

export interface Advance extends Timing {
  schedule: string;
  dueAt?: Date;
  nextAt?: Date;
  problem?: string;
}

const BATCH = 500;

export async function readDue(db: Database): Promise<Due> {
  const [row] = await db.query<Due>(
    // The lock ends with the statement. It passes over what another process is advancing.
    `select floor(extract(epoch from now()) * 1000)::float8 as now,
       (select coalesce(json_agg(due), '[]') from (
         select name as schedule, cron, time_zone as "timeZone",
           ceil(extract(epoch from next_at) * 1000) as "from"
         from taskledger.schedules
         where not paused and next_at <= now() and not taskledger._is_retired(declared_in)
         order by next_at limit ${BATCH}
         for no key update skip locked) as due) as due,
       (select ceil(extract(epoch from min(next_at) - now()) * 1000)::float8
        from taskledger.schedules where not paused and next_at > now()) as wait_ms`,
  );
  return row as Due;
}

/** Returns how many of them this call moved on. */
export function advanceSchedules(db: Database, advances: Advance[]): Promise<number> {
  return db.value("taskledger._advance_schedules($1::text::json)", [JSON.stringify(advances)]);
}

/** Returns false when the declaration has been removed, and with it its schedules. */
export async function renewDeclaration(db: Database, id: string, ms: number): Promise<boolean> {
  const renewed = await db.query(
    `update taskledger.schedule_declarations
     set alive_until = greatest(alive_until, now() + taskledger._ms($2::float8))
     where id = $1 returning id`,
    [id, ms],
  );
  return renewed.length > 0;
}

/** Another process that has the same declaration brings it back with its next renewal. */
export async function endDeclaration(db: Database, id: string): Promise<void> {
  await db.query("update taskledger.schedule_declarations set alive_until = now() where id = $1", [
    id,
  ]);
}

export async function removeRetiredSchedules(db: Database): Promise<void> {
  await db.value("taskledger._remove_retired_schedules()::text");
}

export function isKnownTool(db: Database, name: string): Promise<boolean> {
  return db.value("exists (select from taskledger.tools where name = $1 and runs_on_worker)", [
    name,
  ]);
}
