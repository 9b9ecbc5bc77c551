import { median, report } from "../harness.js";
import { drainOf, TUNED } from "./drain.js";

const OURS = { concurrency: 500 };
const DBOS = { workerConcurrency: 500, minPollingIntervalMs: 10 };

/** Tasks of ten stored steps, 500 at once. Absurd's schema is not on npm, so it is named by a path. */
export async function steps(harness) {
  const shape = { steps: 10 };
  const absurd = { concurrency: 500, pollInterval: 0.01 };
  const rates = await harness.interleave("tasks/s", {
    taskledger: drainOf(harness, "taskledger", 5000, OURS, shape),
    DBOS: drainOf(harness, "dbos", 1000, DBOS, shape),
    ...(process.env.ABSURD_SQL && { Absurd: drainOf(harness, "absurd", 1000, absurd, shape) }),
  });
  report("against DBOS", rates.taskledger / rates.DBOS, { atLeast: 10 });
  if (rates.Absurd) report("against Absurd", rates.taskledger / rates.Absurd, { atLeast: 1 });
}

export async function transactions(harness) {
  const shape = { transactions: 5 };
  const rates = await harness.interleave("tasks/s", {
    taskledger: drainOf(harness, "taskledger", 600, { concurrency: 32 }, shape),
    DBOS: drainOf(harness, "dbos", 600, { ...DBOS, workerConcurrency: 32 }, shape),
  });
  report("tasks of five inserts, against DBOS", rates.taskledger / rates.DBOS, { atLeast: 1.2 });
}

const secondsOf = (harness, queue, tool, count, settings) => async () => {
  const runner = await harness.process("queue.js", queue, (await harness.database()).url);
  const seconds = await runner.ask("parent", { tool, count, settings });
  await harness.reset();
  return seconds;
};

export async function children(harness) {
  const mapOf = (queue, count, settings) => async () =>
    count / (await secondsOf(harness, queue, "map", count, settings)());
  const rates = await harness.interleave("tasks/s", {
    "a drain of 20,000": drainOf(harness, "taskledger", 20_000, TUNED),
    "a map of 20,000": mapOf("taskledger", 20_000, TUNED),
    "a map of 2,000": mapOf("taskledger", 2000, TUNED),
    "DBOS, 500 children": mapOf("dbos", 500, DBOS),
  });
  const map = rates["a map of 20,000"];
  report("against the drain", map / rates["a drain of 20,000"], { atLeast: 0.4 });
  report("the time of ten times the children", (10 * rates["a map of 2,000"]) / map, {
    atMost: 13,
  });
  report("against DBOS", map / rates["DBOS, 500 children"], { atLeast: 1 });
}

/** 250 children, each called when the one before has ended. */
export async function chain(harness) {
  const skews = [];
  const meanOf = (queue, settings) => async () => {
    const runner = await harness.process("queue.js", queue, (await harness.database()).url);
    const turns = await runner.ask("chain", { count: 250, settings });
    await harness.reset();
    const mean = turns.reduce((sum, ms) => sum + ms) / turns.length;
    if (queue === "taskledger") skews.push(mean / median(turns));
    return mean;
  };
  const ms = await harness.interleave("ms a call", {
    taskledger: meanOf("taskledger", {}),
    DBOS: meanOf("dbos", DBOS),
  });
  report("the mean turn, against the median", median(skews), { atMost: 1.5 });
  report("the time, against DBOS's", ms.taskledger / ms.DBOS, { atMost: 0.5 });
}

/** Each turn stores 100 KB and waits, at the defaults. */
export async function loop(harness) {
  const seconds = await harness.interleave("s", {
    "30 turns": secondsOf(harness, "taskledger", "loop", 30, {}),
    "300 turns": secondsOf(harness, "taskledger", "loop", 300, {}),
  });
  report("the time of ten times the turns", seconds["300 turns"] / seconds["30 turns"], {
    atMost: 12,
  });
}
