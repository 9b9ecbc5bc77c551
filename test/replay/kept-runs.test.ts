import { RetryAfterError } from "taskledger";
import { describe, expect, test } from "vitest";
import { auditedDatabase } from "../audit/fixture.js";
import { describeOnPostgres } from "../support/database.js";
import { fail, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";

test("a long journal is not replayed at each turn, unless another worker has run the task", async () => {
  let runs = 0;
  const ledger = await startHandlers(
    {
      async loop(ctx) {
        runs++;
        let length = 0;
        for (let turn = 0; turn < 20; turn++) {
          length += (await ctx.step(`turn-${turn}`, () => "x".repeat(100_000))).length;
          await (turn === 10 ? ctx.waitFor("go") : ctx.sleep(`pause-${turn}`, 1));
        }
        return length;
      },
    },
    { worker: false },
  );
  const first = await ledger.startWorker();
  const id = await ledger.reaches(await ledger.submit("loop"), "waiting for a signal");
  expect(runs).toBe(3);
  await first.stop();
  await ledger.startWorker();
  await ledger.signal(id, "go");
  expect(await ledger.text(id)).toBe("2000000");
  expect(runs).toBe(4);
});

test("a loop of small calls is replayed only in its first turns", async () => {
  let runs = 0;
  const ledger = await startHandlers({
    double: (_, { n }) => 2 * n,
    async loop(ctx) {
      runs++;
      let sum = 0;
      for (let n = 0; n < 60; n++)
        sum += Number((await ctx.call(`${n}`, "double", { n })).content[0].text);
      return sum;
    },
  });
  expect(await ledger.text(await ledger.submit("loop"))).toBe("3540");
  expect(runs).toBeLessThanOrEqual(21);
});

describe.each([
  ["replayed", 3],
  ["kept in memory", 25],
])("a handler that is %s", (_, steps) => {
  /** Serves `job`, after enough steps to decide whether it is kept. */
  function start(job, options, others) {
    async function handler(ctx, args) {
      for (let n = 0; n < steps; n++) await ctx.step(`step-${n}`, () => n);
      return job(ctx, args);
    }
    return startHandlers({ job: { retry: { maxAttempts: 1 }, handler }, ...others }, options);
  }

  test("goes on after a step that it gave up has called ctx while it was parked", async () => {
    const [parked, called] = [gate(), gate()];
    const ledger = await start(
      async (ctx) => {
        async function straggle() {
          await parked;
          void ctx.emit("late");
          void ctx.callbackUrl("done");
          called.open();
        }
        const work = () => Promise.all([straggle(), Promise.reject(new Error("Down"))]);
        await ctx.step("first", work, { retry: { maxAttempts: 1 } }).catch(() => {});
        await ctx.waitFor("go");
        await ctx.emit("next");
        return new URL(await ctx.callbackUrl("done")).host;
      },
      { publicUrl: "https://tasks.example" },
    );
    const id = await ledger.reaches(await ledger.submit("job"), "waiting for a signal");
    parked.open();
    await called;
    await ledger.signal(id, "go");
    expect(await ledger.text(id)).toBe("tasks.example");
  });

  test("has a new stream for the next try of ctx.attach", async () => {
    let reads = 0;
    async function* rows() {
      yield "a";
      yield ++reads === 1 ? fail(new RetryAfterError(600)) : "b";
    }
    const ledger = await start(async (ctx) => (await ctx.attach("rows.txt", rows())).size);
    expect(await ledger.text(await ledger.submit("job"))).toBe("2");
  });

  test("shows its progress through one sleep after another", async () => {
    const ledger = await start(async (ctx) => {
      await ctx.progress({ progress: 1, message: "Importing" });
      await ctx.waitFor("go");
      await ctx.sleep("rest", 3_600_000);
    });
    const id = await ledger.reaches(await ledger.submit("job"), "waiting for a signal");
    await ledger.signal(id, "go");
    await ledger.reaches(id, "sleeping");
    expect((await ledger.get(id)).statusMessage).toBe("Importing");
  });

  describeOnPostgres("and is changed while it is parked", () => {
    test("does not see the result of a child that has been erased", async () => {
      const audit = await auditedDatabase();
      async function job(ctx) {
        const results = await ctx.map("all", "leaf", [{}]).catch(({ message }) => message);
        await ctx.waitFor("go");
        return JSON.stringify(results);
      }
      const ledger = await start(job, { databaseUrl: audit.url }, { leaf: () => "secret" });
      const id = await ledger.reaches(await ledger.submit("job"), "waiting for a signal");
      const [leaf] = (await ledger.list({ parent: id })).tasks;
      await audit.run(["erase", "--task", leaf.id, "--yes"]);
      await ledger.signal(id, "go");
      expect(await ledger.text(id)).toContain("It was erased");
    });

    test.each([
      [`tasks set arguments = '{"to": "new"}'`, "new old "],
      [`task_steps set value = '"new"' where name = 'value'`, "old new "],
      [`tasks set scopes = '{new}'`, "old old new"],
    ])("sees an update of %s", async (update, seen) => {
      const { url, sql } = await auditedDatabase();
      async function job(ctx, { to }) {
        const value = await ctx.step("value", () => "old");
        await ctx.waitFor("go");
        return `${to} ${value} ${ctx.auth.scopes}`;
      }
      const ledger = await start(job, { databaseUrl: url });
      const id = await ledger.submit("job", { to: "old" });
      await ledger.reaches(id, "waiting for a signal");
      await sql.unsafe(`update taskledger.${update}`);
      await ledger.signal(id, "go");
      expect(await ledger.text(id)).toBe(seen);
    });
  });
});
