import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";

const items = (length, item = {}) => Array.from({ length }, () => item);

describeOnPostgres("a tree", () => {
  test.each([
    ["map", (ctx) => ctx.map("more", "grow", items(10))],
    ["start", (ctx) => Promise.all(items(10).map((_, n) => ctx.start(`more-${n}`, "grow")))],
  ])("that grows by %s without end stops at its limit", async (_, grow) => {
    const { url, sql } = await freshDatabase();
    const ledger = await startHandlers(
      { grow: (ctx) => grow(ctx).then(() => "") },
      { databaseUrl: url, maxTreeSize: 200, logLevel: "silent" },
    );
    await ledger.submit("grow");
    await expect
      .poll(() => sql`select from taskledger.tasks where finished_at is null`, { timeout: 80_000 })
      .toHaveLength(0);
    const [{ size }] = await sql`select count(*)::int as size from taskledger.tasks`;
    expect(size).toBeGreaterThan(190);
    expect(size).toBeLessThanOrEqual(200);
    expect((await ledger.list({ message: "TASKLEDGER_MAX_TREE_SIZE" })).tasks).not.toEqual([]);
    // Children that are made and then refused would have used up about 2,000 ids of events.
    const [{ wasted }] =
      await sql`select (max(id) - count(*))::int as wasted from taskledger.task_events`;
    expect(wasted).toBeLessThan(500);
  });

  test("is cancelled in batches, and nothing of it starts meanwhile", async () => {
    const { url, sql } = await freshDatabase();
    let started = 0;
    const ledger = await startHandlers(
      {
        top: (ctx) => ctx.map("boughs", "bough", items(3)),
        bough: (ctx) => ctx.map("leaves", "leaf", items(1500)),
        leaf: () => `${++started}`,
      },
      { databaseUrl: url, worker: false },
    );
    await ledger.pause("leaf");
    const worker = await ledger.startWorker();
    const id = await ledger.submit("top");
    const unfinished = async () =>
      (await sql`select count(*)::int as n from taskledger.tasks where finished_at is null`)[0].n;
    await expect.poll(unfinished).toBe(4504);
    await worker.stop();

    await ledger.cancel(id);
    expect(await unfinished()).toBeGreaterThan(3000);
    await ledger.unpause("leaf");
    await ledger.startWorker();
    await expect.poll(unfinished).toBe(0);
    expect(started).toBe(0);
  });

  test("fails its parent with the cause, if results that are held at once are too large", async () => {
    const ledger = await startHandlers({
      large: () => "x".repeat(15 * 2 ** 20),
      map: (ctx) => ctx.map("all", "large", items(9)).catch(() => "caught"),
      calls: (ctx) => Promise.all(items(9).map((_, n) => ctx.call(`one-${n}`, "large"))),
    });
    for (const tool of ["map", "calls"])
      expect((await ledger.run(tool)).statusMessage).toMatch(
        /over the limit of 134217728.*ctx\.attach/,
      );
  });
});

test("parked handlers are kept by the memory that they hold, and not past their tasks' end", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const held = [];
  const ledger = await startHandlers(
    {
      async heavy(ctx) {
        const data = Buffer.alloc(20 * 2 ** 20);
        held.push(new WeakRef(data));
        await ctx.step("long", () => "x".repeat(300_000));
        return `${await ctx.waitFor("go")} ${data.length}`;
      },
    },
    { lease: 3000 },
  );
  const alive = () => collect() ?? held.filter((data) => data.deref()).length;
  const ids = [];
  const counts = [];
  for (const _ of items(24)) {
    ids.push(await ledger.reaches(await ledger.submit("heavy"), "waiting for a signal"));
    counts.push(alive());
  }
  expect(Math.max(...counts)).toBeGreaterThan(2);
  expect(Math.max(...counts)).toBeLessThan(12);
  for (const id of ids) await ledger.cancel(id);
  await expect.poll(alive, { interval: 500 }).toBeLessThanOrEqual(1);
});
