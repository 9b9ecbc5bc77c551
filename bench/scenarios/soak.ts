import { median, report, residentMb } from "../harness.js";
import { fullLoad } from "../load.js";

const PHASES = { before: 15, "with a transaction open": 30, after: 15 };

/** Full load at the defaults, for a number of seconds in each phase. */
async function underLoad(harness) {
  const { url, sql } = await harness.database();
  const { worker, run } = await fullLoad(harness, url);

  const phases = [];
  for (const [name, seconds] of Object.entries(PHASES)) {
    const held =
      phases.length === 1 &&
      sql.begin(
        "isolation level repeatable read",
        (tx) => tx`select pg_current_xact_id(), pg_sleep(${seconds})`,
      );
    const rate = await run(seconds);
    await held;
    phases.push({ name, rate, megabytes: residentMb(worker.pid) });
  }
  console.log(
    `  ${phases.map(({ name, rate }) => `${name} ${Math.round(rate)}`).join(", ")} tasks/s`,
  );
  await harness.reset();
  return phases;
}

export async function soak(harness) {
  const runs = [];
  while (runs.length < harness.runs) runs.push(await underLoad(harness));
  const ratio = (phase, field) => median(runs.map((run) => run[phase][field] / run[0][field]));
  report("throughput while a transaction is open", ratio(1, "rate"), { atLeast: 0.7 });
  report("throughput after it", ratio(2, "rate"), { atLeast: 0.8 });
  report("the worker's memory at the end", ratio(2, "megabytes"), { atMost: 1.2 });
}
