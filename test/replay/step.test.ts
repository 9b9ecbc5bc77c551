import { setTimeout as delay } from "node:timers/promises";
import { NonRetryableError, RetryAfterError, z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { cli } from "../support/processes.js";

test("steps with their own retry spend their own tries, and park between them", async () => {
  const tries = {};
  const flaky = (name, failures) => () => {
    tries[name] = (tries[name] ?? 0) + 1;
    return tries[name] > failures ? name : fail(`${name} ${tries[name]}`);
  };
  const retry = { maxAttempts: 3, backoffMs: 1 };
  const ledger = await startHandlers({
    async five(ctx) {
      for (const name of "abcde") await ctx.step(name, flaky(name, 2), { retry });
      return ctx.attempt;
    },
    hopeless: (ctx) => ctx.step("x", flaky("x", 99), { retry }),
    async caught(ctx) {
      const said = await ctx.step("y", flaky("y", 99), { retry }).catch(({ message }) => message);
      await ctx.sleep("then", 1);
      return said;
    },
    final: (ctx) => ctx.step("z", () => fail(new NonRetryableError(flaky("z", 0)())), { retry }),
    patient: (ctx) => ctx.step("p", flaky("p", 1), { retry: { backoffMs: 3_600_000 } }),
  });

  expect(await ledger.text(await ledger.submit("five"))).toBe("1");
  expect(await ledger.run("hopeless")).toMatchObject({
    status: "failed",
    attempt: 1,
    statusMessage: "x 3",
  });
  expect(await ledger.text(await ledger.submit("caught"))).toBe("y 3");
  expect((await ledger.run("final")).status).toBe("failed");
  const patient = await ledger.reaches(await ledger.submit("patient"), "backing off");
  expect((await ledger.get(patient)).statusMessage).toBe('The step "p" will be tried again: p 1');
  expect(tries).toEqual({ a: 3, b: 3, c: 3, d: 3, e: 3, x: 3, y: 3, z: 1, p: 1 });
});

test("a step's time-out aborts its signal, and its key is the same in every try", async () => {
  const given = [];
  const ledger = await startHandlers({
    async job(ctx) {
      const options = { timeoutMs: 20, retry: { maxAttempts: 2, backoffMs: 1 } };
      const error = await ctx
        .step("slow", (step) => hang(given.push({ ...step })), options)
        .catch((error) => error);
      await ctx.step("other", (step) => void given.push({ ...step }));
      return `${error.name}: ${error.message}`;
    },
  });
  expect(await ledger.text(await ledger.submit("job"))).toBe(
    'TimeoutError: The step "slow" timed out after 20 ms',
  );
  await ledger.run("job");
  expect(given.map(({ signal }) => signal.aborted)).toEqual([true, true, false, true, true, false]);
  const keys = given.map(({ idempotencyKey }) => z.uuid().parse(idempotencyKey));
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3, 3, 5]);
});

test("RetryAfterError parks for its time and uses no attempt, in a handler or a step", async () => {
  const times = { handler: [], step: [] };
  const limited = (where) =>
    times[where].push(Date.now()) < 4 ? fail(new RetryAfterError(100)) : "through";
  const once = { maxAttempts: 1 };
  const ledger = await startHandlers({
    handler: { retry: once, handler: () => limited("handler") },
    step: {
      retry: once,
      handler: (ctx) => ctx.step("call", () => limited("step"), { retry: once }),
    },
    long: () => fail(new RetryAfterError(3_600_000, "Over the quota")),
  });
  for (const where of ["handler", "step"]) {
    expect(await ledger.run(where)).toMatchObject({ status: "completed", attempt: 1 });
    expect(times[where][3] - times[where][0]).toBeGreaterThanOrEqual(300);
  }
  const id = await ledger.reaches(await ledger.submit("long"), "backing off");
  expect((await ledger.get(id)).statusMessage).toBe("Over the quota");
});

test("bad options fail the task at once, also inside a catch, and say which", async () => {
  const cases = {
    timeoutMs: (ctx) => ctx.step("a", () => 1, { timeoutMs: -1 }),
    "retry.maxAttempts": (ctx) => ctx.step("a", () => 1, { retry: { maxAttempts: 0 } }),
    retries: (ctx) => ctx.step("a", () => 1, { retries: 3 }),
    function: (ctx) => ctx.step("a", Promise.resolve(1)),
    entry: (ctx) => ctx.race({}),
    promise: (ctx) => ctx.race({ a: () => ctx.sleep("a", 1) }),
    concurrency: (ctx) => ctx.map("a", "entry", [], { concurrency: 0 }),
    receive: (ctx) => ctx.receive("a", { timeoutMs: -1 }),
  };
  const caught = Object.entries(cases).map(([name, use]) => [
    name,
    (ctx) => use(ctx).catch(String),
  ]);
  const ledger = await startHandlers({
    ...Object.fromEntries(caught),
    milliseconds: () => fail(new RetryAfterError(Number("soon"))),
  });
  for (const name of [...Object.keys(cases), "milliseconds"]) {
    expect(await ledger.run(name)).toMatchObject({
      status: "failed",
      attempt: 1,
      statusMessage: expect.stringContaining(name),
    });
  }
});

describeOnPostgres("a resume", () => {
  test("keeps steps, answers and caught failures, and runs again what ended the task", async () => {
    const { url, sql } = await freshDatabase();
    const [ran, keys] = [[], []];
    let fixed = false;
    const ledger = await startHandlers(
      {
        async order(ctx) {
          await ctx.step("charge", () => ran.push("charge"));
          await ctx.step("coupon", () => fail(ran.push("coupon") && "expired")).catch(() => {});
          const { action } = await ctx.elicit("ok", { message: "Ship?", schema: z.object({}) });
          const ship = ({ idempotencyKey }) =>
            keys.push(idempotencyKey) && (fixed || fail("A bug"));
          await ctx.step("ship", ship, { retry: { maxAttempts: 2, backoffMs: 1 } });
          return action;
        },
      },
      { databaseUrl: url },
    );
    const id = await ledger.reaches(await ledger.submit("order"), "waiting for an answer");
    await ledger.answer(id, "ok", { action: "decline" });
    expect((await ledger.wait(id)).status).toBe("failed");

    const [second, twin] = await Promise.all([1, 2].map(() => ledger.retry(id, { resume: true })));
    expect(twin).toBe(second);
    expect((await ledger.wait(second)).status).toBe("failed");
    fixed = true;
    const [{ third }] = await sql`select taskledger.retry(${second}, resume => true) as third`;
    expect(await ledger.text(third)).toBe("decline");
    expect(ran).toEqual(["charge", "coupon"]);
    expect(keys).toEqual(Array(5).fill(keys[0]));

    const resumed = await cli(["retry", second, "--resume", "--url", ledger.url]);
    expect(resumed.stdout.trim()).toBe(third);
    // As `curl -d` sends it. Taken for a plain retry, it would charge the card again.
    const untyped = { method: "POST", body: '{"resume":true}' };
    expect((await fetch(`${ledger.url}/api/tasks/${id}/retry`, untyped)).status).toBe(415);

    await ledger.reaches(await ledger.retry(id), "waiting for an answer");
    expect(ran).toEqual(["charge", "coupon", "charge", "coupon"]);
  });
});

test("a step inside a step is stored, and is not run again when the outer one is", async () => {
  let [inner, outer] = [0, 0];
  const ledger = await startHandlers({
    job: (ctx) =>
      Promise.all([
        ctx.step(
          "outer",
          async () => (await ctx.step("inner", () => ++inner)) + (++outer < 3 ? fail("no") : 10),
          { retry: { backoffMs: 1 } },
        ),
        ctx.step("beside", () => delay(300)),
      ]).then(([sum]) => sum),
  });
  expect(await ledger.text(await ledger.submit("job"))).toBe("11");
  expect([inner, outer]).toEqual([1, 3]);
});
