import { Hono } from "hono";
import type { Database } from "../../db/database.js";
import { readTools } from "../../operator/fleet.js";
import { readPauses } from "../../operator/pauses.js";
import {
  readCommonErrors,
  readQueueStats,
  readThroughput,
  tasksCounted,
} from "../../operator/queue-stats.js";
import { recounted } from "../../operator/recount.js";
import { type Env, page } from "../page.js";
import { QueuesPage } from "./queues-page.js";

const LATEST_TASKS = 5;

export function queuesRoutes(db: Database): Hono<Env> {
  const readCounts = recounted(
    () => Promise.all([readQueueStats(db), readCommonErrors(db), readThroughput(db)]),
    ([queues]) => tasksCounted(queues),
  );

  return new Hono<Env>().get("/", async (c) => {
    const { base, operator } = c.var;
    const latest = async (status: string) =>
      (await operator.list({ status, limit: LATEST_TASKS })).tasks;
    const [{ value, countedAt }, tools, pauses, asking, failed] = await Promise.all([
      readCounts(),
      readTools(db),
      readPauses(db),
      latest("input_required"),
      latest("failed"),
    ]);
    const [queues, errors, minutes] = value;
    const parts = { base, queues, errors, minutes, countedAt, tools, pauses, asking, failed };
    return page(c, "Queues", <QueuesPage {...parts} />);
  });
}
