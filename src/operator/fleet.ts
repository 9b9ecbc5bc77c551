// The workers and tools that processes have registered, as an operator reads them.
import type { Database } from "../db/database.js";

export interface WorkerLoad {
  id: string;
  tools: string[];
  concurrency: number;
  running: number;
  alive: boolean;
  startedAt: Date;
  seenAt: Date;
}

export function readWorkers(db: Database): Promise<WorkerLoad[]> {
  return db.query(`
    select id, tools, concurrency, coalesce(running, 0) as running, alive_until > now() as alive,
      started_at, alive_until - taskledger._ms(lease_ms) as seen_at
    from taskledger.workers
    left join (
      select worker as id, count(*) as running from taskledger.tasks
      where worker is not null group by worker) as held using (id)
    order by alive desc, started_at`);
}

export interface ToolLimit {
  concurrency?: number;
  rate?: number;
  perMs?: number;
  by?: string;
  group?: string;
}

export interface ToolState {
  name: string;
  runsOnWorker: boolean;
  paused: boolean;
  limits: ToolLimit[] | null;
}

export function readTools(db: Database): Promise<ToolState[]> {
  return db.query(`
    select name, runs_on_worker, paused, taskledger._limits_of(tools)::json as limits
    from taskledger.tools order by name`);
}
