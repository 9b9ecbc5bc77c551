import { setTimeout as delay } from "node:timers/promises";
import { CLI, spawnNode } from "../../test/support/spawn.js";
import { median, report } from "../harness.js";
import { fullLoad } from "../load.js";

const MINUTES = 20;
const KEPT = { ttlMs: 10_000, retention: "20s", seal: true };

/** One run of full load at the defaults, with tasks expiring and removed, and the history sealed and pruned. */
export async function steady(harness) {
  const { url, sql } = await harness.database();
  const { run } = await fullLoad(harness, url, KEPT, KEPT);

  const end = performance.now() + MINUTES * 60_000;
  async function keepPruning() {
    while (performance.now() < end) {
      const command = spawnNode([CLI, "prune", "--before", "1m"], { env: { DATABASE_URL: url } });
      const [code] = await Promise.all([command.exited, delay(30_000)]);
      if (code !== 0) throw new Error(command.stderr);
    }
  }
  const pruning = keepPruning();

  const minutes = [];
  while (minutes.length < MINUTES) {
    const rate = await run(60);
    const [sizes] = await sql`
      select (pg_total_relation_size('taskledger.tasks') / 1e6)::int as "tasksMb",
        (pg_total_relation_size('taskledger.task_events') / 1e6)::int as "eventsMb",
        (pg_total_relation_size('taskledger.seals') / 1e6)::int as "sealsMb",
        (select extract(epoch from now() - min(expires_at))::int from taskledger.tasks where expired) as "expiredS",
        (select extract(epoch from now() - at)::int from taskledger.task_events
          where event <> 'pruned' order by id limit 1) as "oldestEventS",
        (select last_value - (select max(last_event) from taskledger.seals)
          from taskledger.task_events_id_seq)::int as unsealed`;
    minutes.push({ rate: Math.round(rate), ...sizes });
    console.log(`  minute ${minutes.length}: ${JSON.stringify(minutes.at(-1))}`);
  }
  await pruning;

  // Until the fifth minute the tables are still filling.
  const drift = (figure) =>
    median(minutes.slice(-5).map(figure)) / median(minutes.slice(5, 10).map(figure));
  report(
    "the rate in the last five minutes, against the second five",
    drift(({ rate }) => rate),
    { atLeast: 0.9 },
  );
  report(
    "the size of tasks and events",
    drift(({ tasksMb, eventsMb }) => tasksMb + eventsMb),
    { atMost: 1.1 },
  );
}
