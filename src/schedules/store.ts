// What operators and the library do with schedules. scheduler.ts is the scheduler's side.

import { and, eq, gt, sql } from "drizzle-orm";
import { z } from "zod";
import { asActor } from "../db/actor.js";
import { build, type Database } from "../db/database.js";
import { scheduleOverview } from "../db/schema/views.js";
import { parseInput } from "../errors.js";
import { identifier } from "../text.js";
import { readTiming } from "./cron.js";
import type { Schedule } from "./define.js";

export type ScheduleSummary = typeof scheduleOverview.$inferSelect;

export interface SchedulePage {
  schedules: ScheduleSummary[];
  /** How many match, on all pages. */
  total: number;
  nextCursor?: string;
}

export const scheduleFilter = z.strictObject({
  search: z.string().trim().pipe(identifier).optional(),
  state: z.enum(scheduleOverview.state.enumValues).optional(),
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
  const { limit, cursor = "", ...wanted } = parseInput(scheduleFilter, filter, "filter");
  const { search, state, name, tool, owner } = wanted;
  const view = scheduleOverview;
  const names = sql`concat_ws(e'\n', ${view.name}, ${view.tool}, ${view.owner})`;
  const matches = and(
    search ? sql`strpos(lower(${names}), lower(${search})) > 0` : undefined,
    state ? eq(view.state, state) : undefined,
    name ? eq(view.name, name) : undefined,
    tool ? eq(view.tool, tool) : undefined,
    owner ? eq(view.owner, owner) : undefined,
  );
  const [rows, total] = await Promise.all([
    db.run(
      build
        .select()
        .from(view)
        .where(and(gt(view.name, cursor), matches))
        .orderBy(view.name)
        .limit(limit + 1),
    ),
    db.value(sql<number>`(select count(*)::integer from ${view} where ${matches ?? sql`true`})`),
  ]);
  const schedules = rows.slice(0, limit);
  const last = rows.length > limit ? schedules.at(-1) : undefined;
  return {
    schedules,
    total,
    ...(last && { nextCursor: Buffer.from(last.name).toString("base64url") }),
  };
}

/** With a `declaration`, they come from code, and run only while a process renews it. */
export async function saveSchedules(
  db: Database,
  actor: string,
  schedules: Schedule[],
  declaration?: { id: string; aliveMs: number },
): Promise<void> {
  // The database's clock decides what is due, so the first run is computed from it too.
  const now = (await db.value<Date>("now()")).getTime();
  const given = schedules.map((each) => ({ ...each, nextAt: new Date(readTiming(each)(now)) }));
  const save = sql`taskledger._save_schedules(
    ${JSON.stringify(given)}::text::json, ${declaration?.id ?? null}, ${declaration?.aliveMs ?? null})::text`;
  await db.value(asActor(actor, save));
}

/** Returns false when there is no such schedule. */
export async function unschedule(db: Database, actor: string, name: string): Promise<boolean> {
  const checked = parseInput(identifier, name, "name");
  return db.value(asActor<boolean>(actor, sql`taskledger.unschedule(${checked})`));
}

/** Returns the id of the task. */
export async function runSchedule(db: Database, actor: string, name: string): Promise<string> {
  const checked = parseInput(identifier, name, "name");
  return db.value(asActor<string>(actor, sql`taskledger.run_schedule(${checked})`));
}

/** Returns false if a call with this token has already run it. */
export async function runScheduleOnce(
  db: Database,
  actor: string,
  form: unknown,
): Promise<boolean> {
  const { name, token } = parseInput(
    z.object({ name: identifier, token: identifier }),
    form,
    "form",
  );
  return db.value(asActor<boolean>(actor, sql`taskledger._run_schedule_once(${name}, ${token})`));
}
