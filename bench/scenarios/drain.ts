import { earlierRelease } from "../../test/support/release.js";
import { report } from "../harness.js";

export const TUNED = { concurrency: 2000 };

/** Measures how many of `count` queued tasks a second one worker process finishes. */
export const drainOf =
  (harness, queue, count, settings, options = {}) =>
  async () => {
    const { url, sql } = await harness.database();
    await sql`create table rows (n integer)`;
    const runner = await harness.process("queue.js", queue, url, JSON.stringify(options));
    await runner.ask("fill", count);
    await sql`vacuum analyze`;
    await sql`checkpoint`;
    const rate = await runner.ask("drain", { count, settings });
    await harness.reset();
    return rate;
  };

export async function drain(harness) {
  const ours = (settings, options) => drainOf(harness, "taskledger", 50_000, settings, options);
  const rates = await harness.interleave("tasks/s", {
    taskledger: ours(TUNED),
    "Graphile Worker": drainOf(harness, "graphile-worker", 50_000, {
      concurrentJobs: 24,
      maxPoolSize: 25,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    }),
    "taskledger, a log line for each": ours(TUNED, { logLevel: "info" }),
    "taskledger 0.2.0": ours(TUNED, { from: earlierRelease("0.2.0") }),
    "taskledger 0.1.0": ours(TUNED, { from: earlierRelease("0.1.0") }),
  });
  report("against Graphile Worker", rates.taskledger / rates["Graphile Worker"], { atLeast: 0.8 });
  report("against release 0.2.0", rates.taskledger / rates["taskledger 0.2.0"], { atLeast: 1 });
  report("against release 0.1.0", rates.taskledger / rates["taskledger 0.1.0"], { atLeast: 1 });
  report("with logs, against none", rates["taskledger, a log line for each"] / rates.taskledger, {
    atLeast: 0.9,
  });
}

/** The slow contenders get smaller queues, so that a run takes minutes. */
export async function peers(harness) {
  const rates = await harness.interleave("tasks/s", {
    taskledger: drainOf(harness, "taskledger", 50_000, TUNED),
    "pg-boss": drainOf(harness, "pg-boss", 50_000, {
      batchSize: 500,
      burstWhenBatchFull: true,
      localConcurrency: 2,
      pollingIntervalSeconds: 0.5,
    }),
    DBOS: drainOf(harness, "dbos", 2000, { workerConcurrency: 500, minPollingIntervalMs: 10 }),
    "taskledger, defaults": drainOf(harness, "taskledger", 15_000, {}),
    "Graphile Worker, batching off": drainOf(harness, "graphile-worker", 4000, {
      concurrentJobs: 32,
      maxPoolSize: 33,
    }),
  });
  report("tuned, against pg-boss", rates.taskledger / rates["pg-boss"], { atLeast: 1.4 });
  report("tuned, against DBOS", rates.taskledger / rates.DBOS, { atLeast: 15 });
  report(
    "defaults, against Graphile Worker with batching off",
    rates["taskledger, defaults"] / rates["Graphile Worker, batching off"],
    { atLeast: 4 },
  );
}
