import pLimit from "p-limit";
import { NonRetryableError, RetryAfterError } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";
import { cli } from "../support/processes.js";

/** An order whose first shipment fails. `done` lists the effects, and `keys` their keys. */
function shop(thrown = (error) => error) {
  const [done, keys] = [[], []];
  const effect = (ctx, name, work = () => {}) =>
    ctx.step(name, ({ idempotencyKey }) => {
      keys.push(idempotencyKey);
      return work(done.push(name));
    });
  async function order(ctx) {
    await effect(ctx, "reserve");
    await effect(ctx, "charge");
    try {
      await effect(ctx, "ship", (count) => count > 3 || fail("No courier"));
    } catch (error) {
      await effect(ctx, "refund");
      throw thrown(error);
    }
    return "shipped";
  }
  return { done, keys, order };
}

const wrapped = async (call) => await call;
const REFUNDED = ["reserve", "charge", "ship", "refund"];

describe.each(BACKENDS)("a failure that other calls followed, on %s", (backend) => {
  test("fails the task at once, and only a resume from a step goes on", async () => {
    const { done, keys, order } = shop();
    const ledger = await startHandlers({ order }, { backend });
    const { id, ...task } = await ledger.run("order");
    expect(task).toMatchObject({ status: "failed", attempt: 1 });
    expect(task.statusMessage).toMatch(/^No courier\. .*"ship".*"refund".* own retry .*more tries/);
    expect(done).toEqual(REFUNDED);

    await expect(ledger.retry(id, { resume: true })).rejects.toMatchObject({
      kind: "conflict",
      message: expect.stringMatching(/"ship" was followed by "refund"/),
    });
    await expect(ledger.retry(id, { resume: true, from: "pay" })).rejects.toThrow('named "pay"');
    await expect(ledger.retry(id, { resume: false, from: "charge" })).rejects.toThrow(
      "Only a resume",
    );

    const resumed = await ledger.retry(id, { resume: true, from: "charge" });
    expect(await ledger.text(resumed)).toBe("shipped");
    expect(done).toEqual([...REFUNDED, "charge", "ship"]);
    // The refunded charge must be made anew. The shipment may have happened after all.
    expect([keys[4] === keys[1], keys[5] === keys[2]]).toEqual([false, true]);
    expect(await ledger.retry(id, { resume: true, from: "charge" })).toBe(resumed);
    await expect(ledger.retry(id, { from: "ship" })).rejects.toThrow("already been resumed");
  });
});

test.each([
  ["wraps it", (cause) => new Error("The order failed", { cause }), 1],
  ["asks for a pause because of it", (cause) => new RetryAfterError(1, "Later", { cause }), 1],
  ["throws something else", () => new Error("Sorry"), 3],
])("a failure is not tried again if the handler refunds and %s", async (_, thrown, attempt) => {
  const { done, order } = shop(thrown);
  const ledger = await startHandlers({ order });
  const task = await ledger.run("order");
  expect(task).toMatchObject({ status: "failed", attempt });
  const resume = () => ledger.retry(task.id, { resume: true }).then(ledger.wait);
  expect(
    await resume().then(
      ({ status }) => status,
      ({ kind }) => kind,
    ),
  ).toBe(attempt === 1 ? "conflict" : "failed");
  expect(done).toEqual(REFUNDED);
});

test("a refund that fails is tried again, and the shipment is not", async () => {
  const done = [];
  const ledger = await startHandlers({
    order: (ctx) =>
      ctx
        .step("ship", () => fail(`No courier ${done.push("ship")}`))
        .catch(async (error) => {
          await ctx.step("refund", () => done.push("refund") > 2 || fail("The bank is down"));
          throw error;
        }),
  });
  expect(await ledger.run("order")).toMatchObject({
    attempt: 2,
    statusMessage: expect.stringContaining("No courier 1"),
  });
  expect(done).toEqual(["ship", "refund", "refund"]);
});

test("a failure is kept although the refund was cut off, and the next code has no refund", async () => {
  const done = [];
  const ledger = await startHandlers(
    {
      order: (ctx) =>
        ctx
          .step("ship", () => done.push("ship") > 1 || fail("No courier"))
          .catch(async (error) => {
            if (done.length === 1) await ctx.step("refund", () => hang(done.push("refund")));
            throw error;
          }),
    },
    { worker: false },
  );
  const id = await ledger.submit("order");
  const worker = await ledger.startWorker();
  await expect.poll(() => done).toContain("refund");
  await worker.stop();
  await ledger.startWorker();
  expect(await ledger.wait(id)).toMatchObject({ status: "failed", attempt: 1 });
  expect(done).toEqual(["ship", "refund"]);
});

test("a step inside another is not tried again after its refund either", async () => {
  const { done, order } = shop();
  const ledger = await startHandlers({ order: (ctx) => ctx.step("fulfil", () => order(ctx)) });
  const { id, attempt, statusMessage } = await ledger.run("order");
  expect([attempt, statusMessage]).toEqual([
    1,
    expect.stringMatching(/^No courier.*"refund" followed/),
  ]);
  await expect(ledger.retry(id, { resume: true })).rejects.toThrow('"refund"');
  expect(done).toEqual(REFUNDED);
});

test.each([
  ["awaits its step", (step) => async () => await step(), false],
  ["returns its step", (step) => step, false],
  ["returns it a little later", (step) => async () => (await await null) ?? step(), false],
  ["is inside a step", (step) => step, true],
])(
  "the next item of a limiter that %s does not count as following a failure",
  async (_, shape, inside) => {
    const mailed = [];
    function mail(ctx) {
      const limit = pLimit(1);
      const send = (n) => (n === 1 && ctx.attempt === 1 ? fail("Busy") : mailed.push(n));
      return Promise.all(
        [0, 1, 2].map((n) => limit(shape(() => ctx.step(`mail-${n}`, () => send(n))))),
      );
    }
    const ledger = await startHandlers({
      mail: (ctx) => (inside ? ctx.step("all", () => mail(ctx)) : mail(ctx)).then(() => "sent"),
    });
    expect(await ledger.run("mail")).toMatchObject({ status: "completed", attempt: 2 });
    expect(mailed.toSorted()).toEqual([0, 1, 2]);
  },
);

test.each([
  ["is not awaited", (ship, refund) => ship.catch((error) => refund() && fail(error))],
  [
    "has a callback",
    (ship, refund) => wrapped(ship).catch((error) => refund().then(() => {}) && fail(error)),
  ],
  [
    "is in a branch beside the one that throws",
    (ship, refund) => Promise.all([ship.then(), ship.catch(refund)]),
  ],
])("a refund that %s runs, and the shipment is not tried again", async (_, flow) => {
  const done = [];
  const ledger = await startHandlers({
    order: (ctx) =>
      flow(
        ctx.step("ship", () => fail(`No courier ${done.push("ship")}`)),
        () => ctx.step("refund", () => done.push("refund")),
      ),
  });
  expect(await ledger.run("order")).toMatchObject({ status: "failed", attempt: 1 });
  expect(done).toEqual(["ship", "refund"]);
});

test("from keeps a step that ran beside its own, and tries again one that failed beside it", async () => {
  const done = [];
  const labelled = gate();
  let fixed = false;
  const flaky = (ctx, name) => ctx.step(name, () => (fixed ? done.push(name) : fail("Down")));
  const ledger = await startHandlers({
    async order(ctx) {
      const charge = ctx.step("charge", () => labelled.then(() => done.push("charge")));
      const label = flaky(ctx, "label").finally(labelled.open);
      const results = await Promise.allSettled([charge, label, flaky(ctx, "mail")]);
      const failed = results.find(({ reason }) => reason);
      if (failed) await ctx.step("alert", () => {}).then(() => fail(failed.reason));
    },
  });
  const { id } = await ledger.run("order");
  fixed = true;
  await ledger.text(await ledger.retry(id, { from: "label" }));
  expect(done.toSorted()).toEqual(["charge", "label", "mail"]);
});

test("from runs again the inner steps, files, output, questions and children after that call", async () => {
  let round = 1;
  const ledger = await startHandlers({
    echo: () => round,
    async job(ctx) {
      const kept = await ctx.step("kept", () => ctx.step("kept inside", () => round));
      await ctx.emit(`kept ${kept}, `);
      const outer = await ctx.step("outer", () => ctx.step("inner", () => round));
      await ctx.emit(`outer ${outer}`);
      await ctx.attach("file", () => `file ${round}`);
      const [child] = await ctx.map("children", "echo", [{}]);
      const signal = await ctx.waitFor("go");
      if (round === 1) fail(new NonRetryableError("Broken"));
      return [kept, outer, child.content[0].text, signal].join();
    },
  });
  const id = await ledger.submit("job");
  await ledger.signal(id, "go", 1);
  await ledger.wait(id);
  round = 2;
  await expect(ledger.retry(id, { from: "inner" })).rejects.toThrow('inside the step "outer"');
  const resumed = await ledger.reaches(
    await ledger.retry(id, { from: "outer" }),
    "waiting for a signal",
  );
  await ledger.signal(resumed, "go", 2);
  expect(await ledger.text(resumed)).toBe("1,2,2,2");
  const file = async (name) => (await fetch(`${ledger.url}/files/${resumed}/${name}`)).text();
  expect([await file("output"), await file("file")]).toEqual(["kept 1, outer 2", "file 2"]);
});

describeOnPostgres("a resume from a step", () => {
  test("starts the time-out of a race anew", async () => {
    let fixed = false;
    const { url, sql } = await freshDatabase();
    const job = (ctx) =>
      Promise.race([
        ctx.step("work", () => (fixed ? "worked" : fail(new NonRetryableError("No")))),
        ctx.sleep("limit", 60_000),
      ]);
    const ledger = await startHandlers({ job }, { databaseUrl: url });
    const { id } = await ledger.run("job");
    await sql`update taskledger.task_steps set wake_at = now() where kind = 'sleep'`;
    fixed = true;
    expect(await ledger.text(await ledger.retry(id, { from: "work" }))).toBe("worked");
  });

  test("is the same in SQL, the CLI and the API, and a bulk resume leaves such tasks alone", async () => {
    const { url, sql } = await freshDatabase();
    let fixed = false;
    const ledger = await startHandlers(
      {
        order: (ctx) =>
          ctx
            .step("ship", () => (fixed ? "shipped" : fail("No")))
            .finally(() => ctx.step("tidy", () => {})),
      },
      { databaseUrl: url },
    );
    const [a, b, c] = (await Promise.all([1, 2, 3].map(() => ledger.run("order")))).map(
      ({ id }) => id,
    );
    fixed = true;
    const post = (path, body) =>
      fetch(`${ledger.url}/api/tasks/${path}`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      });
    const bulk = await post("retry", { filter: { status: "failed" }, resume: true });
    expect(await bulk.json()).toMatchObject({ count: 0 });
    await expect(sql`select taskledger.retry(${a}, resume => true)`).rejects.toThrow('"tidy"');
    expect((await post(`${c}/retry`, { resume: true })).status).toBe(409);

    const [{ id }] =
      await sql`select taskledger.retry(${a}, resume => true, from_step => 'ship') as id`;
    const { stdout } = await cli(["retry", b, "--resume", "--from", "ship", "--url", ledger.url]);
    const task = await (await post(`${c}/retry`, { resume: true, from: "ship" })).json();
    for (const each of [id, stdout.trim(), task.id])
      expect(await ledger.text(each)).toBe("shipped");
  });
});
