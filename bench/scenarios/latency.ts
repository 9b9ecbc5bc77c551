import { median, report } from "../harness.js";

/** From just before a submit in one process to the start of the handler in an idle other. */
export async function latency(harness) {
  async function contender(queue, settings) {
    const { url } = await harness.database();
    const worker = await harness.process("queue.js", queue, url);
    const producer = await harness.process("queue.js", queue, url);
    await worker.ask("work", { ...settings, timed: true });
    const measure = async () => {
      await producer.ask("trickle", 150);
      return median(await worker.ask("waits"));
    };
    await measure();
    return measure;
  }

  const ms = await harness.interleave("ms", {
    taskledger: await contender("taskledger", {}),
    "Graphile Worker": await contender("graphile-worker", { concurrentJobs: 32, maxPoolSize: 33 }),
  });
  report("median wait, against Graphile Worker", ms.taskledger / ms["Graphile Worker"], {
    atMost: 1,
  });
}
