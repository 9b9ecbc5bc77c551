import { sql } from "drizzle-orm";
import { defineTask, defineTool, RetryAfterError, TaskFailedError, z } from "taskledger";
import { testTask } from "taskledger/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fail, hang } from "../support/handlers.js";

const DAY = 86_400_000;
const task = (handler, fields = {}) =>
  defineTask({
    name: "job",
    input: { type: "object" },
    ...fields,
    handler: (args, ctx) => handler(ctx, args),
  });
const textOf = async (run) => (await run.result()).content[0].text;
const confirm = { message: "Sure?", schema: z.object({ ok: z.boolean() }) };

async function start(definition, options = {}) {
  const run = await testTask(definition, {}, options);
  onTestFinished(() => run.close());
  return run;
}

describe("advance", () => {
  test("passes sleeps and time-outs in their order, to the millisecond", async () => {
    const run = await start(
      task(async (ctx) => {
        await ctx.sleep("first", DAY);
        const paid = await ctx.waitFor("paid", { timeoutMs: DAY });
        const { action } = await ctx.elicit("ok", { ...confirm, timeoutMs: DAY });
        return `${paid} ${action}`;
      }),
    );
    await run.advance(3 * DAY - 1);
    await expect(run.result()).rejects.toThrow('waiting for an answer to "ok" (due in 1 ms)');
    await run.advance(1);
    await run.advance(365 * DAY);
    expect(await textOf(run)).toBe("undefined timeout");
  });

  test("passes the backoff of attempts and steps, and a RetryAfterError", async () => {
    const later = vi.fn().mockRejectedValueOnce(new RetryAfterError(60_000));
    const flaky = vi.fn().mockRejectedValueOnce(new Error("busy"));
    const run = await start(
      task(
        async (ctx) => {
          if (ctx.attempt === 1) fail("down");
          await later();
          await ctx.step("flaky", flaky, { retry: { backoffMs: 60_000 } });
          return ctx.attempt;
        },
        { retry: { backoffMs: 60_000 } },
      ),
    );
    await expect(run.result()).rejects.toThrow(/waiting for its next attempt, after ".*down"/);
    await run.advance(DAY);
    expect(await textOf(run)).toBe("2");
  });

  test("reaches a deadline, and onFailure runs", async () => {
    const told = vi.fn();
    const alert = task((_, { message }) => void told(message), { name: "alert" });
    const waits = task((ctx) => ctx.waitFor("never"), { deadlineMs: DAY, onFailure: alert });
    const run = await start(waits, { tools: [alert] });
    await run.advance(DAY);
    await expect(run.result()).rejects.toThrow("deadline");
    expect(told.mock.calls).toEqual([[expect.stringContaining("deadline")]]);
  });

  test("ends a step that hangs, by its time-out or by the sleep that it races", async () => {
    const run = await start(
      task(async (ctx) => {
        const error = await ctx.step("a", hang, { timeoutMs: DAY }).catch((thrown) => thrown);
        const { name } = await ctx.race({ b: ctx.step("b", hang), late: ctx.sleep("late", DAY) });
        return `${error.name} ${name}`;
      }),
    );
    await run.advance(2 * DAY);
    expect(await textOf(run)).toBe("TimeoutError late");
  });

  test("times out an attempt that hangs, and close aborts the next", async () => {
    const signals = [];
    const stuck = (ctx) => signals.push(ctx.signal) && hang();
    const run = await start(task(stuck, { timeoutMs: DAY, retry: { backoffMs: 0 } }));
    await run.advance(DAY);
    expect(await run.show()).toMatchObject({
      attempt: 2,
      lastError: expect.stringContaining("timed out"),
    });
    await run.close();
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
  });

  test("lets a rate limit's tasks start", async () => {
    const child = task(() => {}, { name: "child", limits: [{ rate: 1, perMs: 60_000 }] });
    const parent = task(async (ctx) => (await ctx.map("all", child, [{}, {}, {}])).length);
    const run = await start(parent, { tools: [child] });
    await run.advance(119_999);
    await expect(run.result()).rejects.toThrow('the children "all" and its turn in child');
    await run.advance(1);
    expect(await textOf(run)).toBe("3");
  });
});

test("children, approvals, messages, transactions, files and logs work", async () => {
  const child = task(
    async (ctx) => {
      const { by } = await ctx.elicit("pay", { ...confirm, approvers: "finance" });
      return { content: [await ctx.attach("by.txt", `${by} ${await ctx.waitFor("paid")}`)] };
    },
    { name: "child", requiredScopes: ["billing"] },
  );
  const parent = task(
    async (ctx) => {
      const result = await ctx.call("child", child);
      const note = await ctx.receive("note");
      await ctx.transaction("save", (tx) => tx.execute(sql`insert into notes values (${note})`));
      await ctx.emit(note);
      ctx.log.info((await ctx.elicit("more", confirm)).action);
      return result;
    },
    { messages: z.string() },
  );
  const run = await start(parent, { tools: [child], setup: "create table notes (note text)" });
  await run.answer("pay", { ok: true }, { by: "ann" });
  await run.signal("paid", 12);
  await expect(run.send(5)).rejects.toThrow("Invalid message");
  await run.send("hello");
  await run.decline("more");

  expect(String(await run.file((await run.result()).content[0].uri))).toBe("ann 12");
  expect(String(await run.file("output"))).toBe("hello");
  await expect(run.file("other")).rejects.toThrow("It has: output");
  expect(await run.query("select * from notes")).toEqual([{ note: "hello" }]);
  expect((await run.show()).logs).toMatchObject([{ message: "decline" }]);
});

describe("a handler is replayed", () => {
  test("at every wait, even one that is over at once or follows a long journal", async () => {
    let runs = 0;
    const run = await start(
      task(async (ctx) => {
        runs++;
        await ctx.step("large", () => "x".repeat(500_000));
        await ctx.sleep("nap", 10);
        await ctx.sleep("none", 0);
        await ctx.waitFor("early");
        await ctx.receive("queued");
        return runs;
      }),
    );
    await run.signal("early");
    await run.send("hello");
    await run.advance(10);
    expect(await textOf(run)).toBe("5");
  });

  test("and fails its test if it then takes another way", async () => {
    let coin = 0;
    const run = await start(
      task(async (ctx) => {
        await ctx.step(coin++ ? "tails" : "heads", () => {});
        await ctx.sleep("nap", 10);
      }),
    );
    await expect(run.advance(10)).rejects.toThrow(/not safe to replay.*"heads".*"tails" instead/);
    await expect(run.result()).rejects.toThrow("not safe to replay");
  });
});

describe("a second version of a handler", () => {
  const order = (first) =>
    task(async (ctx) => {
      const screened = await first(ctx);
      await ctx.step("charge", () => {});
      await ctx.waitFor("paid");
      return screened ? "screened" : "shipped";
    });
  const screen = (ctx) => ctx.step("screen", () => true);

  test("that does not fit fails the test, and the task has diverged as it would in production", async () => {
    const run = await start(order(() => false));
    await expect(run.proceed()).rejects.toThrow("has not diverged");
    await expect(run.deploy(order(screen))).rejects.toThrow(/diverged.*"charge".*"screen" instead/);
    expect(await run.show()).toMatchObject({ phase: "diverged", attempt: 1 });
    await run.proceed();
    await run.signal("paid");
    expect(await textOf(run)).toBe("screened");
  });

  test("that guards its new step, and drops an old one, goes on", async () => {
    const run = await start(order((ctx) => ctx.step("dropped", () => false)));
    await run.deploy(order(async (ctx) => (await ctx.patched("fraud")) && screen(ctx)));
    await run.signal("paid");
    expect(await textOf(run)).toBe("shipped");
  });
});

test("a mistake in a test says what the task waits for, and loses nothing", async () => {
  const run = await start(task(async (ctx) => (await ctx.elicit("approve", confirm)).action));
  await expect(run.answer("aprove", { ok: true })).rejects.toThrow(
    'The task has no open question "aprove". It is waiting for an answer to "approve".',
  );
  await expect(run.answer("approve", { ok: "yes" })).rejects.toThrow("Invalid answer");
  await expect(run.advance("1d")).rejects.toThrow("number of milliseconds");
  await run.answer("approve", { ok: true });
  await expect(run.answer("approve", { ok: true })).rejects.toThrow("already completed");
  expect(await textOf(run)).toBe("accept");
  await run.close();
  await expect(run.result()).rejects.toThrow("closed");
});

test("what cannot be run is refused with the cause", async () => {
  const typed = task(() => {}, { input: { n: z.number() } });
  await expect(testTask(typed, { n: "1" })).rejects.toThrow("Invalid arguments for job: n:");
  await expect(testTask(defineTool({ name: "x", handler() {} }))).rejects.toThrow(
    "no worker runs x",
  );
  await expect(testTask(typed, { n: 1 }, { setup: "create tabel" })).rejects.toThrow("tabel");
  vi.useFakeTimers();
  const faked = testTask(typed, { n: 1 });
  vi.useRealTimers();
  await expect(faked).rejects.toThrow("real timers");
});

test("a task that fails or is cancelled throws, with the handler's stack as the cause", async () => {
  const explode = () => fail("boom");
  const failed = await start(task(explode, { retry: { maxAttempts: 1 } }));
  const error = await failed.result().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TaskFailedError);
  expect(error).toMatchObject({ message: "boom", status: "failed" });
  expect(error.cause.stack).toContain("at explode");

  const waiting = await start(task((ctx) => ctx.waitFor("never")));
  await waiting.cancel();
  await expect(waiting.result()).rejects.toMatchObject({ status: "cancelled" });
});

test("runs that are open together share no handler, clock or table", async () => {
  const setup = "create table seen (n integer); create schema app";
  const runs = await Promise.all(
    [1, 2, 3].map((n) =>
      start(
        task(async (ctx) => {
          await ctx.transaction("save", (tx) => tx.execute(sql`insert into seen values (${n})`));
          await ctx.sleep("nap", DAY);
          return n;
        }),
        { setup },
      ),
    ),
  );
  await runs[0].advance(DAY);
  expect(await textOf(runs[0])).toBe("1");
  await runs[0].close();
  await expect(runs[1].result()).rejects.toThrow(`the sleep "nap" (due in ${DAY} ms)`);
  await Promise.all(runs.slice(1).map((run) => run.advance(DAY)));
  expect(await Promise.all(runs.slice(1).map(textOf))).toEqual(["2", "3"]);
  expect(await runs[1].query("select n from public.seen")).toEqual([{ n: 2 }]);
  const fresh = await start(task(() => {}));
  await expect(fresh.query("select from seen")).rejects.toThrow("does not exist");
  expect(await fresh.query("select id from taskledger.tasks")).toEqual([{ id: fresh.id }]);
});

test("a handler gets the caller and the scheduled time that its test gives", async () => {
  const job = task(({ auth, scheduledAt }) => `${auth.owner} ${auth.scopes} ${+scheduledAt}`);
  const run = await start(job, { owner: "ann", scopes: ["read"], scheduledAt: new Date(5000) });
  expect(await textOf(run)).toBe("ann read 5000");
});
