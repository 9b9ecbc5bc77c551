import { report } from "../harness.js";

export async function drain(harness) {
  const contender = (queue, count, settings) => async () => {
    const { url, sql } = await harness.database();
    const runner = await harness.process("queue.js", queue, url);
    await runner.ask("fill", count);
    await sql`vacuum analyze`;
    await sql`checkpoint`;
    const rate = await runner.ask("drain", { count, settings });
    await harness.reset();
    return rate;
  };

  // The two slow contenders get smaller queues, so that a run takes minutes.
  const rates = await harness.interleave("tasks/s", {
    "taskledger, tuned": contender("taskledger", 50_000, { concurrency: 2000 }),
    "Graphile Worker, tuned": contender("graphile-worker", 50_000, {
      concurrentJobs: 24,
      maxPoolSize: 25,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    }),
    "pg-boss": contender("pg-boss", 50_000, {
      batchSize: 500,
      burstWhenBatchFull: true,
      localConcurrency: 2,
      pollingIntervalSeconds: 0.5,
    }),
    DBOS: contender("dbos", 5_000, { workerConcurrency: 500, minPollingIntervalMs: 10 }),
    "taskledger, defaults": contender("taskledger", 50_000, {}),
    "Graphile Worker, batching off": contender("graphile-worker", 10_000, {
      concurrentJobs: 32,
      maxPoolSize: 33,
    }),
  });

  const tuned = rates["taskledger, tuned"];
  report("tuned, against tuned Graphile Worker", tuned / rates["Graphile Worker, tuned"], {
    atLeast: 1,
  });
  report("tuned, against pg-boss", tuned / rates["pg-boss"], { atLeast: 1.4 });
  report("tuned, against DBOS", tuned / rates.DBOS, { atLeast: 15 });
  report(
    "defaults, against Graphile Worker with batching off",
    rates["taskledger, defaults"] / rates["Graphile Worker, batching off"],
    { atLeast: 4 },
  );
}
