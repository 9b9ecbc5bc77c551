import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { defineTask, z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { fail, startHandlers } from "../support/handlers.js";
import { gate, startLedger } from "../support/ledger.js";
import { work } from "../support/processes.js";

const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

/** Tools that note the order in which their tasks start. */
function recorders(definitions) {
  const order = [];
  const input = z.object({ label: z.string().default("") });
  const handler = ({ label }, { auth }) => void order.push(label || auth.owner);
  return {
    order,
    tools: definitions.map((definition) => defineTask({ input, handler, ...definition })),
  };
}

test("one owner's tasks start by priority, then in order, whatever their tool", async () => {
  const { order, tools } = recorders([{ name: "plain" }, { name: "urgent", priority: 5 }]);
  const ledger = await startLedger({ tools, worker: false });
  await ledger.submit("plain", { label: "low" }, { priority: -1 });
  await ledger.submit("plain", { label: "first" });
  await ledger.submit("plain", { label: "second" });
  await ledger.submit("urgent", { label: "urgent" });
  await ledger.submit("plain", { label: "top" }, { priority: 9 });
  const unserved = await ledger.submit("unknown_here", {}, { priority: 99 });
  await ledger.startWorker({ concurrency: 1 });

  await expect.poll(() => order).toEqual(["top", "urgent", "first", "second", "low"]);
  expect(await ledger.get(unserved)).toMatchObject({ status: "working", attempt: 0 });
});

describeOnPostgres("workers that share a database", () => {
  test("four workers drain 5,000 tasks, and run each exactly once", async () => {
    const { url, sql } = await freshDatabase();
    const tools = tempFolder({
      "note.mjs": `
        import { appendFileSync } from "node:fs";
        import { defineTask } from "taskledger";
        export default defineTask({
          name: "note",
          async handler(_, ctx) {
            appendFileSync(process.env.NOTES, ctx.taskId + "\\n");
            await new Promise((resolve) => setTimeout(resolve, 5));
          },
        });`,
    });
    const env = {
      DATABASE_URL: url,
      NOTES: join(tempFolder(), "notes"),
      TASKLEDGER_LOG_LEVEL: "warn",
    };
    await many(4, () => work(tools, env));
    const ids = (
      await sql`select taskledger.submit('note') as id from generate_series(1, 5000)`
    ).map(({ id }) => id);

    await expect
      .poll(
        async () =>
          (await sql`select 1 from taskledger.tasks where finished_at is null limit 1`).length,
        { timeout: 60_000, interval: 200 },
      )
      .toBe(0);
    expect(readFileSync(env.NOTES, "utf8").trim().split("\n").sort()).toEqual(ids.sort());
    expect(
      await sql`select event, count(*)::int, count(distinct actor)::int as actors from taskledger.task_events group by 1 order by 1`,
    ).toEqual([
      { event: "completed", count: 5000, actors: 4 },
      { event: "created", count: 5000, actors: 1 },
      { event: "started", count: 5000, actors: 4 },
    ]);
  });

  test("a cancel that races a completion leaves one outcome, the one that was reported", async () => {
    const { url, sql } = await freshDatabase();
    const other = await startLedger({ databaseUrl: url, worker: false });
    const cancels = new Map();
    async function handler({ index }, { taskId }) {
      // One in three comes surely after, one surely before, and one at the same moment.
      const moment = index % 3 === 0 ? other.wait(taskId) : delay(0);
      cancels.set(
        taskId,
        moment.then(() => other.cancel(taskId)),
      );
      if (index % 3 === 1) await cancels.get(taskId);
      return "done";
    }
    const ledger = await startLedger({
      databaseUrl: url,
      tools: [defineTask({ name: "race", input: z.object({ index: z.number() }), handler })],
    });
    const tasks = await many(300, async (index) =>
      ledger.wait(await ledger.submit("race", { index })),
    );

    for (const { id, status, result } of tasks) {
      expect([status, result !== null]).toEqual(
        (await cancels.get(id)) ? ["cancelled", false] : ["completed", true],
      );
    }
    expect(new Set(tasks.map(({ status }) => status))).toEqual(new Set(["completed", "cancelled"]));
    expect(
      await sql`select 1 from taskledger.task_events where event in ('completed', 'cancelled')`,
    ).toHaveLength(300);
  });

  test("a cancel on another replica reaches the handler, also when nothing is notified", async () => {
    const { url, sql } = await freshDatabase();
    const running = gate();
    const tools = [
      defineTask({ name: "job", handler: (_, ctx) => new Promise(() => running.open(ctx)) }),
    ];
    const ledger = await startLedger({ databaseUrl: url, tools, lease: "1h" });
    const id = await ledger.submit("job");
    const { signal } = await running;
    await sql`update taskledger.tasks set status = 'cancelled' where id = ${id}`;
    await expect.poll(() => signal.aborted).toBe(true);
  });

  test("a tool's concurrency is reached and never passed, across workers", async () => {
    const { url } = await freshDatabase();
    const full = gate();
    let [running, most] = [0, 0];
    async function handler() {
      most = Math.max(most, ++running);
      if (running === 3) full.open();
      await full;
      await new Promise((resolve) => setTimeout(resolve, 3));
      running--;
    }
    const tools = [defineTask({ name: "capped", concurrency: 3, handler })];
    const [ledger] = await many(4, () => startLedger({ databaseUrl: url, tools }));
    await many(150, async (index) =>
      ledger.wait(await ledger.submit("capped", {}, { owner: `owner${index % 5}` })),
    );
    expect(most).toBe(3);
  });

  test.each([
    ["the same tool", "bulk", 1, undefined],
    ["another tool", "other", 1, undefined],
    ["a tool capped at one", "bulk", 8, 1],
    ["the same tool, in batches", "bulk", 8, undefined],
  ])(
    "a backlog of 10,000 does not starve another owner's task of %s",
    async (_, tool, concurrency, cap) => {
      const { order, tools } = recorders([
        { name: "bulk", priority: 9, concurrency: cap },
        { name: "other" },
      ]);
      const ledger = await startLedger({ tools, worker: false });
      await many(10_000, () => ledger.submit("bulk", {}, { owner: "busy" }));
      const ids = await Promise.all(["a", "z"].map((owner) => ledger.submit(tool, {}, { owner })));
      await ledger.startWorker({ concurrency });

      await Promise.all(ids.map((id) => ledger.wait(id)));
      expect(order.slice(0, Math.max(3, cap ? 0 : concurrency))).toEqual(
        expect.arrayContaining(["a", "z"]),
      );
    },
  );

  test("a row that someone keeps locked holds up no other task, and is finished later", async () => {
    const { url, sql } = await freshDatabase();
    const release = gate();
    const ledger = await startLedger({
      databaseUrl: url,
      tools: [defineTask({ name: "job", handler: () => release })],
    });
    const [locked, free] = await many(2, () => ledger.submit("job"));
    await expect
      .poll(() => sql`select 1 from taskledger.tasks where worker is not null`)
      .toHaveLength(2);

    await sql.begin(async (tx) => {
      await tx`select from taskledger.tasks where id = ${locked} for update`;
      release.open("done");
      expect((await ledger.wait(free)).status).toBe("completed");
    });
    expect(await ledger.wait(locked)).toMatchObject({ status: "completed", attempt: 1 });
  });

  test("rows locked in every phase hold up no other owner, and go on afterwards", async () => {
    const { url, sql } = await freshDatabase();
    const release = gate();
    const handlers = {
      steps: async (ctx) => ctx.step("step", () => release),
      parks: async (ctx) => ctx.sleep(await release, 1),
      throws: async (ctx) => ((await release) && ctx.attempt === 1 ? fail("Once") : "done"),
      sleeps: (ctx) => ctx.sleep("nap", 1500),
      quick: async (ctx) => ctx.sleep(await ctx.step("step", () => "nap"), 1),
    };
    const options = { databaseUrl: url, poolSize: 3, concurrency: 40, lease: "1m" };
    const ledger = await startHandlers(handlers, options);
    const held = await many(24, (n) =>
      ledger.submit(Object.keys(handlers)[n % 4], {}, { owner: "a" }),
    );
    await expect.poll(() => sql`select from taskledger.tasks where attempt = 1`).toHaveLength(24);
    await sql`update taskledger.tools set paused = true where name = 'quick'`;
    held.push(...(await many(50, () => ledger.submit("quick", {}, { owner: "a" }))));

    await sql.begin(async (tx) => {
      await tx`select from taskledger.tasks for update`;
      await sql`update taskledger.tools set paused = false`;
      release.open("go");
      for (const owner of ["a", "b", "a", "b"])
        await ledger.text(await ledger.submit("quick", {}, { owner }));
    });
    for (const id of held) await ledger.text(id);
  });
});
