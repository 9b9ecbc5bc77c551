import { setTimeout as delay } from "node:timers/promises";

const BACKLOG = 5000;

/**
 * Starts a worker at the defaults, and a producer. `run(seconds)` keeps the queue full for that long,
 * and returns the tasks a second.
 */
export async function fullLoad(harness, url, workerOptions = {}, producerOptions = {}) {
  const start = (options) =>
    harness.process("queue.js", "taskledger", url, JSON.stringify(options));
  const [worker, producer] = [await start(workerOptions), await start(producerOptions)];
  await worker.ask("work", {});

  let [submitted, ran] = [0, 0];
  async function run(seconds) {
    const [began, ranBefore] = [performance.now(), ran];
    while (performance.now() - began < seconds * 1000) {
      if (submitted - ran > BACKLOG) {
        await delay(50);
      } else {
        await producer.ask("fill", 1000);
        submitted += 1000;
      }
      ran = await worker.ask("ran");
    }
    return (ran - ranBefore) / ((performance.now() - began) / 1000);
  }
  return { worker, run };
}
