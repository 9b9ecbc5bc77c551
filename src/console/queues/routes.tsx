import { Hono } from "hono";
import type { Database } from "../../db/database.js";
import { TooSlowError } from "../../errors.js";
import { readServers } from "../../gateway/status.js";
import { readAsking, readBrokenSchedules, readLatestFailures } from "../../operator/attention.js";
import { readTools } from "../../operator/fleet.js";
import { readPauses } from "../../operator/pauses.js";
import {
  readOutcomes,
  readQueueStats,
  readTroubles,
  tasksCounted,
} from "../../operator/queue-stats.js";
import { recounted } from "../../operator/recount.js";
import { type Env, page } from "../page.js";
import { QueuesPage } from "./queues-page.js";

/** Causes take the longest to count. In a flood of failures, the rest of the page must still load. */
function ifTooSlow(error: unknown): undefined {
  if (!(error instanceof TooSlowError)) throw error;
}

export function queuesRoutes(db: Database): Hono<Env> {
  const readCounts = recounted(
    () => Promise.all([readQueueStats(db), readTroubles(db).catch(ifTooSlow), readOutcomes(db)]),
    ([queues]) => tasksCounted(queues),
  );
  // These read failures of any age, so they are cached apart from the last hour's counts.
  const readLists = recounted(
    () => Promise.all([readAsking(db), readLatestFailures(db), readBrokenSchedules(db)]),
    (lists) => lists.reduce((sum, list) => sum + list.total, 0),
  );

  return new Hono<Env>().get("/", async (c) => {
    const [counts, lists, tools, pauses, servers] = await Promise.all([
      readCounts(),
      readLists(),
      readTools(db),
      readPauses(db),
      readServers(db),
    ]);
    const [queues, troubles, { outcomes, minutes }] = counts.value;
    const [asking, failed, schedules] = lists.value;
    const content = (
      <QueuesPage
        base={c.var.base}
        countedAt={counts.countedAt ?? lists.countedAt}
        {...{ queues, troubles, outcomes, minutes, asking, failed, schedules }}
        {...{ tools, pauses, servers }}
      />
    );
    return page(c, "Queues", content);
  });
}
