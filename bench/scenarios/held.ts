import { setTimeout as delay } from "node:timers/promises";
import { defineTask, openLedger, z } from "../../dist/index.js";
import { report } from "../harness.js";

const KEYS = 5000;
const TASKS = 300;
const IDLE_S = 4;

/** What Postgres spends on one tool's tasks, while each key of another waits an hour for its rate. */
export async function held(harness) {
  const none = await beside(harness, 0);
  const many = await beside(harness, KEYS);
  const busy = await harness.interleave("ms of CPU a task", {
    alone: none.busy,
    "beside 5,000 held keys": many.busy,
  });
  report("Postgres's time", busy["beside 5,000 held keys"] / busy.alone, { atMost: 1.5 });
  const idle = await harness.interleave("% of a core", {
    idle: none.idle,
    "idle with 5,000 held keys": many.idle,
  });
  report("Postgres's time when idle", idle["idle with 5,000 held keys"] / idle.idle, {
    atMost: 1.5,
  });
}

async function beside(harness, keys) {
  const { name, url: databaseUrl, sql } = await harness.database();
  const tools = [
    defineTask({ name: "other", handler() {} }),
    defineTask({
      name: "rated",
      input: { key: z.number() },
      limits: [{ rate: 1, perMs: 3_600_000, by: "arguments.key" }],
      handler() {},
    }),
  ];
  const ledger = await openLedger({ databaseUrl, tools, seal: false });
  harness.defer(() => ledger.close());
  await ledger.startWorker();
  await Promise.all(
    Array.from({ length: 3 * keys }, (_, n) => ledger.submit("rated", { key: n % keys })),
  );
  const finished = () => sql`select count(*)::int from taskledger.tasks where status = 'completed'`;
  while ((await finished())[0].count < keys) await delay(500);
  await sql`vacuum analyze`;

  async function oneByOne() {
    for (let n = 0; n < TASKS; n++) await ledger.wait(await ledger.submit("other"));
  }
  await oneByOne();
  return {
    busy: async () => ((await harness.postgresCpu(name, oneByOne)) * 1000) / TASKS,
    idle: async () =>
      ((await harness.postgresCpu(name, () => delay(IDLE_S * 1000))) * 100) / IDLE_S,
  };
}
