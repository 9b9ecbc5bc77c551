// What operators and the library do with schedules. schedule-times.ts is the scheduler's side.
import { z } from "zod";
import type { Database } from "../db/database.js";
import type { TaskStatus } from "../db/schema/statuses.js";
import { parseInput } from "../errors.js";
import { identifier } from "../text.js";
import { readTiming } from "./cron.js";
import type { Schedule } from "./define.js";

/** A row of `schedule_overview`. */
export interface ScheduleSummary extends Omit<Schedule, "arguments" | "scopes"> {
  state: "active" | "paused" | "retired" | "broken";
  nextAt: Date | null;
  lastAt: Date | null;
  lastTaskId: string | null;
  lastStatus: TaskStatus | null;
  note: string | null;
  /** False for one that was made at run time. */
  declared: boolean;
}

export interface SchedulePage {
  schedules: ScheduleSummary[];
  nextCursor?: string;
}

export const scheduleFilter = z.strictObject({
  name: identifier.optional(),
  tool: identifier.optional(),
  owner: identifier.optional(),
  limit: z.coerce.number<number>().int().min(1).max(500).default(50),
  cursor: z
    .base64url()
    .transform((cursor) => Buffer.from(cursor, "base64url").toString())
    .pipe(identifier)
    .optional(),
});

/** By name. */
export async function listSchedules(db: Database, filter: unknown = {}): Promise<SchedulePage> {
  const { name, tool, owner, limit, cursor } = parseInput(scheduleFilter, filter, "filter");
  const rows = await db.query<ScheduleSummary>(
    `select * from taskledger.schedule_overview
     where name > $1 and name = coalesce($2, name) and tool = coalesce($3, tool)
       and owner = coalesce($4, owner)
     order by name limit $5`,
    [cursor ?? "", name ?? null, tool ?? null, owner ?? null, limit + 1],
  );
  const schedules = rows.slice(0, limit);
  const last = rows.length > limit ? schedules.at(-1) : undefined;
  return { schedules, ...(last && { nextCursor: Buffer.from(last.name).toString("base64url") }) };
}

/** With a `declaration`, they come from code, and run only while that is kept alive. */
export async function saveSchedules(
  db: Database,
  actor: string,
  schedules: Schedule[],
  declaration?: { id: string; aliveMs: number },
): Promise<void> {
  // The database's clock decides what is due, so it also decides what comes first.
  const now = (await db.value<Date>("now()")).getTime();
  const given = schedules.map((each) => ({ ...each, nextAt: new Date(readTiming(each)(now)) }));
  await asActor(db, actor, "taskledger._save_schedules($2::text::json, $3, $4)::text", [
    JSON.stringify(given),
    declaration?.id ?? null,
    declaration?.aliveMs ?? null,
  ]);
}

/** Returns false when there is no such schedule. */
export async function unschedule(db: Database, actor: string, name: string): Promise<boolean> {
  return asActor(db, actor, "taskledger.unschedule($2)", [parseInput(identifier, name, "name")]);
}

/** Returns the id of the task. */
export async function runSchedule(db: Database, actor: string, name: string): Promise<string> {
  return asActor(db, actor, "taskledger.run_schedule($2)", [parseInput(identifier, name, "name")]);
}

/** Evaluates `call`, whose own parameters start at $2, as the actor. */
export function asActor<Value>(
  db: Database,
  actor: string,
  call: string,
  params: unknown[],
): Promise<Value> {
  return db.value(
    `case when set_config('taskledger.actor', $1, true) is not null then ${call} end`,
    [actor, ...params],
  );
}
