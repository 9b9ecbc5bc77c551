import { setTimeout as delay } from "node:timers/promises";
import { gather, session2025, wire2025 } from "../../test/support/wire.js";
import { median, report, residentMb } from "../harness.js";

const CLIENTS = 5000;
const IDLE_SECONDS = 5;

export async function waiters(harness) {
  const connections = [];
  const queryRates = [];

  async function measure() {
    const { name, url: databaseUrl, sql } = await harness.database();
    const server = await harness.serve(databaseUrl);
    const wire = wire2025(server.url, await session2025(server.url));
    const tasks =
      await sql`select taskledger.submit('noop') as id from generate_series(1, ${CLIENTS})`;
    const streams = [];
    while (streams.length < CLIENTS) {
      const wave = tasks.slice(streams.length, streams.length + 250);
      streams.push(
        ...(await Promise.all(
          wave.map(({ id }) => wire.send("tasks/result", { taskId: id }).then(gather)),
        )),
      );
    }

    // A backend may hold its counts back for ten seconds.
    await delay(11_000);
    const commits = async () =>
      Number(
        (await harness.admin`select xact_commit from pg_stat_database where datname = ${name}`)[0]
          .xact_commit,
      );
    const before = await commits();
    await delay(IDLE_SECONDS * 1000);
    queryRates.push(((await commits()) - before) / IDLE_SECONDS);
    connections.push(
      (
        await sql`select 1 from pg_stat_activity where datname = ${name} and application_name = 'taskledger'`
      ).length,
    );
    const megabytes = residentMb(server.child.pid);

    await sql`select taskledger.complete(id, 'done') from taskledger.tasks`;
    await Promise.all(streams.map(({ ended }) => ended));
    if (!streams.every(({ messages }) => messages.at(-1)?.result))
      throw new Error("A waiter got no result");
    await harness.reset();
    return megabytes;
  }

  const { resident } = await harness.interleave("MB", { resident: measure });
  report(`memory with ${CLIENTS} blocked clients`, resident, { atMost: 400 }, " MB");
  report(
    "connections: the pool of 10, and a listener",
    Math.max(...connections),
    { atMost: 11 },
    "",
  );
  report("queries a second while they wait", median(queryRates), { atMost: 20 }, "");
}
