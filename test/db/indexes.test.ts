import postgres from "postgres";
import { defineTask } from "taskledger";
import { expect, test } from "vitest";
import { openAudit } from "../support/audit.js";
import { CLIENTS, GENERATIONS } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { seedTasks } from "../support/seed.js";
import { wire2025 } from "../support/wire.js";

const served = defineTask({
  name: "served",
  async handler(_, ctx) {
    await ctx.step("one", () => 1);
    await ctx.progress({ message: "Halfway" });
    await ctx.sleep("nap", 10);
  },
});

/** Postgres's own count of the rows that `work` made it read, whatever the statements were. */
async function rowsRead({ url, sql }, work) {
  const read = async () => {
    const [counts] = await sql`
      select sum(seq_tup_read)::int as scanned, sum(idx_tup_fetch)::int as fetched
      from pg_stat_user_tables where relname in ('tasks', 'task_events')`;
    return counts;
  };
  const before = await read();
  const ledger = await startLedger({
    databaseUrl: url,
    tools: [served],
    worker: false,
    seal: false,
  });
  await work(ledger);
  await ledger.close();
  // A backend hands its counts in as it exits.
  await expect
    .poll(
      () =>
        sql`select from pg_stat_activity where datname = current_database() and application_name = 'taskledger'`,
    )
    .toHaveLength(0);
  const after = await read();
  return { scanned: after.scanned - before.scanned, fetched: after.fetched - before.fetched };
}

describeOnPostgres(
  "among 200,000 tasks, 10,000 of them parked and 10,000 queued for nobody",
  () => {
    test("the hot paths scan no table, and fetch only a few rows through their indexes", async () => {
      const database = await freshDatabase();
      const seeder = postgres(database.url, {
        max: 1,
        connection: { application_name: "taskledger" },
      });
      await seedTasks(seeder, 200_000);
      const [{ id: deep }] =
        await seeder`select id from taskledger.tasks where not expired and owner = 'local' order by id offset 500 limit 1`;
      const seal = async () => {
        const audit = await openAudit({ databaseUrl: database.url });
        await audit.checkpoint().finally(audit.close);
      };
      await seal();
      await seeder`select pg_stat_force_next_flush()`;
      await seeder.end();

      // More often than the five runs after which Postgres settles on a generic plan.
      const often = async (work) => {
        for (let turn = 0; turn < 10; turn++) await work();
      };
      const paths = {
        "a task's whole life": async (ledger) => {
          await ledger.startWorker();
          await often(async () => ledger.wait(await ledger.submit("served")));
        },
        "sealing those lives": seal,
        "tasks/get": async ({ url }) => {
          for (const generation of GENERATIONS) {
            const client = await CLIENTS[generation](url);
            await often(() => client.get(deep));
          }
        },
        "a deep tasks/list page": ({ url }) =>
          often(() =>
            wire2025(url).request("tasks/list", {
              cursor: Buffer.from(deep).toString("base64url"),
            }),
          ),
        "the console's list": ({ url }) => often(() => fetch(`${url}/console/tasks`)),
        "the failed tasks": (ledger) => often(() => ledger.list({ status: "failed" })),
        ...Object.fromEntries(
          [
            { tool: "rare" },
            { owner: "rare" },
            { phase: "waiting for a signal" },
            { phase: "scheduled" },
          ].map((filter) => [
            `a list by ${JSON.stringify(filter)}`,
            (ledger) =>
              often(async () => expect((await ledger.list(filter)).tasks).toHaveLength(5)),
          ]),
        ),
        "a history": (ledger) => often(() => ledger.history(deep)),
      };
      for (const [name, work] of Object.entries(paths)) {
        const { scanned, fetched } = await rowsRead(database, work);
        expect(scanned, name).toBe(0);
        expect(fetched, name).toBeGreaterThan(0);
        expect(fetched, name).toBeLessThan(2000);
      }
    });
  },
);
