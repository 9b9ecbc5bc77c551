// The workers and tools that processes have registered, as an operator reads them.

import { count, desc, eq, isNotNull, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import type { Fate } from "../db/schema/fates.js";
import { tasks, tools, workers } from "../db/schema/index.js";

export type WorkerLoad = Awaited<ReturnType<typeof readWorkers>>[number];

export function readWorkers(db: Database) {
  const held = build
    .select({ worker: tasks.worker, tasks: count().as("tasks") })
    .from(tasks)
    .where(isNotNull(tasks.worker))
    .groupBy(tasks.worker)
    .as("held");
  const { id, concurrency, startedAt, aliveUntil, leaseMs } = workers;
  const alive = sql<boolean>`${aliveUntil} > now()`.as("alive");
  return db.run(
    build
      .select({
        id,
        tools: workers.tools,
        concurrency,
        running: sql<number>`coalesce(${held.tasks}, 0)`.as("running"),
        alive,
        startedAt,
        seenAt: sql<Date>`${aliveUntil} - taskledger._ms(${leaseMs})`.as("seen_at"),
      })
      .from(workers)
      .leftJoin(held, eq(held.worker, id))
      .orderBy(desc(alive), startedAt, id),
  );
}

export interface LeftBehind {
  worker: string;
  fate: Fate;
  tasks: number;
}

/** What has become of the tasks that dead workers held. */
export function readLeftBehind(db: Database): Promise<LeftBehind[]> {
  return db.query(
    "select worker, fate, count(*)::integer as tasks from taskledger.left_behind() group by 1, 2",
  );
}

export interface ToolLimit {
  concurrency?: number;
  rate?: number;
  perMs?: number;
  by?: string;
  group?: string;
}

export type ToolState = Awaited<ReturnType<typeof readTools>>[number];

export function readTools(db: Database) {
  const { name, runsOnWorker, paused } = tools;
  const limits = sql<ToolLimit[] | null>`taskledger._limits_of(tools)::json`.as("limits");
  return db.run(build.select({ name, runsOnWorker, paused, limits }).from(tools).orderBy(name));
}
