import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { openAudit } from "../../test/support/audit.js";
import { CLI, spawnNode } from "../../test/support/spawn.js";
import { report } from "../harness.js";
import { fullLoad } from "../load.js";

const SECONDS = 20;
const TASKS = 50_000;

/** Steady load, as in `soak`. Time runs until all is sealed, so falling behind gains nothing. */
export async function sealing(harness) {
  const contender = (seal) => async () => {
    const { url, sql } = await harness.database();
    const { worker, run } = await fullLoad(harness, url, { seal });
    const audit = await openAudit({ databaseUrl: url });
    harness.defer(audit.close);
    await sql`checkpoint`;

    const start = performance.now();
    await run(SECONDS);
    if (seal) await audit.checkpoint();
    const rate = (await worker.ask("ran")) / ((performance.now() - start) / 1000);
    await harness.reset();
    return rate;
  };

  const rates = await harness.interleave("tasks/s", {
    "sealing off": contender(false),
    "sealing on": contender(true),
  });
  report("steady load, against sealing off", rates["sealing on"] / rates["sealing off"], {
    atLeast: 0.88,
  });
}

/** Sealed, finished tasks with three events each. Returns a function that runs `audit verify`. */
async function historyOf(harness, tasks) {
  const { url, sql } = await harness.database();
  const audit = await openAudit({ databaseUrl: url });
  harness.defer(audit.close);
  for (let made = 0; made < tasks; made += 1000) {
    const [{ ids }] = await sql`
      with made as (
        insert into taskledger.tasks (tool, arguments)
        select 'report', json_build_object('n', n) from generate_series(1, 1000) as n returning id)
      select array_agg(id) as ids from made`;
    for (const change of [sql`status_message = 'Writing'`, sql`status = 'completed', result = '1'`])
      await sql`update taskledger.tasks set ${change} where id = any (${ids}::uuid[])`;
  }
  await sql`vacuum analyze`;
  const args = [CLI, "audit", "verify", "--checkpoint", await audit.checkpoint()];

  return async () => {
    const start = performance.now();
    const command = spawnNode(args, { env: { DATABASE_URL: url } });
    let megabytes = 0;
    for (; command.child.exitCode === null && !command.child.signalCode; await delay(20)) {
      const status = readFileSync(`/proc/${command.child.pid}/status`, "utf8");
      megabytes = Math.max(megabytes, Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? 0) / 1024);
    }
    if ((await command.exited) !== 0) throw new Error(command.stdout + command.stderr);
    return { seconds: (performance.now() - start) / 1000, megabytes };
  };
}

export async function verifying(harness) {
  const [small, large] = [await historyOf(harness, TASKS), await historyOf(harness, 10 * TASKS)];
  const events = (tasks) => `${(3 * tasks).toLocaleString("en")} events`;
  for (const [figure, unit, atMost] of [
    ["seconds", "s", 12],
    ["megabytes", "MB", 1.5],
  ]) {
    const medians = await harness.interleave(unit, {
      [events(TASKS)]: async () => (await small())[figure],
      [events(10 * TASKS)]: async () => (await large())[figure],
    });
    const [few, many] = Object.values(medians);
    report(`${figure} for ten times the events`, many / few, { atMost });
  }
}
