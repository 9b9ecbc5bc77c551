import { once } from "node:events";
import { defineTask, json, NonRetryableError, text, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate, startLedger } from "../support/ledger.js";
import { startProxy } from "../support/proxy.js";

// A first claim's empty last owner and its null marks, which no other statement sends.
const FIRST_CLAIM = "\0\0\0\0\0\0\0\x04null";

const eventsOf = async (ledger, id) => (await ledger.history(id)).map(({ event }) => event);
const thrower = (value) => () => {
  throw value;
};

describe.each(BACKENDS)("attempts on %s", (backend) => {
  test("a throw is retried until the attempts are used up", async () => {
    const retry = { maxAttempts: 3, backoffMs: 20 };
    const ledger = await startLedger({
      backend,
      tools: [
        defineTask({
          name: "hopeless",
          retry,
          handler: (_, ctx) => thrower(new Error(`boom ${ctx.attempt}`))(),
        }),
        defineTask({
          name: "flaky",
          retry,
          handler: (_, { attempt }) => (attempt === 1 ? thrower(new Error("once"))() : "ok"),
        }),
        defineTask({
          name: "final",
          retry,
          handler: thrower(new NonRetryableError("no such month")),
        }),
      ],
    });
    const [hopeless, flaky, final] = await Promise.all(
      ["hopeless", "flaky", "final"].map(async (name) => ledger.wait(await ledger.submit(name))),
    );

    expect(hopeless).toMatchObject({
      status: "failed",
      attempt: 3,
      statusMessage: "boom 3",
      error: { code: -32603, message: "boom 3" },
    });
    expect(flaky).toMatchObject({ status: "completed", attempt: 2, statusMessage: null });
    expect(final).toMatchObject({ status: "failed", attempt: 1, statusMessage: "no such month" });

    const history = (await ledger.history(hopeless.id)).filter(({ event }) => event !== "woken");
    expect(history.map(({ event, attempt, message }) => [event, attempt, message])).toEqual([
      ["created", 0, null],
      ["started", 1, null],
      ["retrying", 1, "boom 1"],
      ["started", 2, null],
      ["retrying", 2, "boom 2"],
      ["started", 3, null],
      ["failed", 3, "boom 3"],
    ]);
  });

  test("whatever a handler returns or throws, its task ends with a useful message", async () => {
    const circle = {};
    circle.self = circle;
    const hostile = new Proxy(
      {},
      { get: thrower(new Error("trap")), getPrototypeOf: thrower(new Error("trap")) },
    );
    const failures = {
      string: [thrower("just text"), "just text"],
      object: [thrower({ code: 7 }), '{"code":7}'],
      nothing: [thrower(undefined), "other than an Error"],
      hostile: [thrower(hostile), "other than an Error"],
      blank: [thrower(new TypeError()), "TypeError was thrown"],
      odd: [thrower(new Error(`a\0b\ud83d${"x".repeat(5000)}`)), /^a\ufffdb\ufffdx{995}…$/],
      data: [() => ({ rows: 3 }), "Wrap data in json()"],
      null: [() => null, "Wrap data in json()"],
      block: [() => ({ content: [{ type: "txt" }] }), "invalid result: content.0"],
      bigint: [() => ({ content: [], structuredContent: { n: 1n } }), "cannot be stored as JSON"],
      circular: [() => ({ content: [], structuredContent: circle }), "cannot be stored as JSON"],
    };
    const output = z.object({ n: z.number() });
    const tools = [
      ...Object.entries(failures).map(([name, [handler]]) =>
        defineTask({ name, retry: { maxAttempts: 1 }, handler }),
      ),
      defineTask({ name: "mismatch", output, handler: () => json({ n: "one" }) }),
      defineTask({ name: "unstructured", output, handler: () => "one" }),
      defineTask({
        name: "refusal",
        output,
        handler: () => ({ ...text("out of paper"), isError: true }),
      }),
      defineTask({ name: "number", handler: () => 0 }),
      defineTask({ name: "void", handler() {} }),
    ];
    const ledger = await startLedger({ backend, tools, logLevel: "silent" });
    const run = async (name) => ledger.wait(await ledger.submit(name));

    for (const [name, [, message]] of Object.entries(failures)) {
      const task = await run(name);
      expect(task.status, name).toBe("failed");
      expect(task.statusMessage, name).toMatch(message);
    }
    expect(await run("mismatch")).toMatchObject({
      status: "failed",
      attempt: 1,
      statusMessage: expect.stringContaining("output schema: n:"),
    });
    expect((await run("unstructured")).statusMessage).toContain("no structured content");
    expect(await run("refusal")).toMatchObject({
      status: "completed",
      isError: true,
      statusMessage: "out of paper",
    });
    expect((await run("number")).result).toEqual(text("0"));
    expect((await run("void")).result).toEqual({ content: [] });
  });

  test("timeoutMs ends an attempt that ignores its signal, and deadlineMs the whole task", async () => {
    const signals = [];
    const stuck = (_, { signal }) => new Promise(() => signals.push(signal));
    const ledger = await startLedger({
      backend,
      concurrency: 1,
      tools: [
        defineTask({
          name: "slow",
          timeoutMs: 30,
          retry: { maxAttempts: 2, backoffMs: 0 },
          handler: stuck,
        }),
        defineTask({ name: "late", deadlineMs: 1500, handler: stuck }),
      ],
    });
    expect(await ledger.wait(await ledger.submit("slow"))).toMatchObject({
      status: "failed",
      attempt: 2,
      statusMessage: "The attempt timed out after 30 ms",
    });
    expect(await ledger.wait(await ledger.submit("late"))).toMatchObject({
      status: "failed",
      statusMessage: "The task did not finish before its deadline",
    });
    await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual([true, true, true]);
  });

  test("the latest progress shows in the status message, and neither it nor a renewal is an event", async () => {
    const [more, release] = [gate(), gate()];
    const handler = async (_, { progress }) => {
      for (let done = 1; done <= 5000; done++) await progress({ progress: done, total: 6000 });
      await more;
      await progress({ progress: 5001, total: 6000, message: "Nearly\0" });
      await release;
    };
    const ledger = await startLedger({
      backend,
      lease: "3s",
      tools: [defineTask({ name: "busy", handler })],
    });
    const id = await ledger.submit("busy");

    await expect
      .poll(() => ledger.get(id))
      .toMatchObject({ progress: 5000, total: 6000, statusMessage: "5000 of 6000" });
    more.open();
    await expect.poll(() => ledger.get(id)).toMatchObject({ statusMessage: "Nearly\ufffd" });
    // A task scheduled past the first lease is the clock to wait on.
    const later = await ledger.submit("unserved", {}, { runAt: new Date(Date.now() + 4500) });
    await expect.poll(() => eventsOf(ledger, later)).toContain("woken");
    release.open();
    await ledger.wait(id);
    expect(await eventsOf(ledger, id)).toEqual(["created", "started", "completed"]);
  });

  test("a cancel aborts the handler, and what it returns afterwards is dropped", async () => {
    const [running, returned] = [gate(), gate()];
    async function handler(_, { signal }) {
      running.open();
      await once(signal, "abort");
      returned.open();
      return "too late";
    }
    const tools = [defineTask({ name: "job", handler })];
    const ledger = await startLedger({ backend, tools, worker: false });
    const worker = await ledger.startWorker({ shutdownGrace: "1m" });
    const id = await ledger.submit("job");
    await running;
    await ledger.cancel(id);
    await returned;
    // Whatever the worker was going to write, it has written by the time it has stopped.
    await worker.stop();

    expect(await ledger.get(id)).toMatchObject({ status: "cancelled", result: null });
    expect(await eventsOf(ledger, id)).toEqual(["created", "started", "cancelled"]);
  });
});

describeOnPostgres("attempts", () => {
  test("the backoff doubles, with at most a quarter of jitter, for a task and for a step", async () => {
    const { url, sql } = await freshDatabase();
    const retry = { maxAttempts: 4, backoffMs: 600_000 };
    const handlers = {
      task: { retry, handler: () => fail("No") },
      step: (ctx) => ctx.step("step", () => fail("No"), { retry }),
    };
    const ledger = await startHandlers(handlers, { databaseUrl: url });
    for (const tool of ["task", "step"]) {
      const id = await ledger.submit(tool);
      const pause = async () => {
        const [row] = await sql`select date_part('epoch', wake_at - now()) / 60 as minutes
          from taskledger.tasks where id = ${id} and wake_at > now()`;
        return row?.minutes;
      };
      for (const minutes of [10, 20, 40]) {
        await expect.poll(pause).toBeGreaterThan(minutes - 1);
        expect(await pause()).toBeLessThanOrEqual(minutes * 1.25);
        await sql`update taskledger.task_steps set wake_at = now() where task_id = ${id}`;
        await sql`update taskledger.tasks set wake_at = now() where id = ${id}`;
      }
      expect((await ledger.wait(id)).status).toBe("failed");
    }
  });

  test("a result that comes after a cancel is refused, though the worker has not heard", async () => {
    const { url, sql } = await freshDatabase();
    async function job({ taskId }) {
      await sql`update taskledger.tasks set status = 'cancelled' where id = ${taskId}`;
      return "too late";
    }
    const ledger = await startHandlers({ job }, { databaseUrl: url, worker: false });
    const worker = await ledger.startWorker({ shutdownGrace: "1m" });
    const { id } = await ledger.run("job");
    await worker.stop();
    expect(await sql`select status, result from taskledger.tasks`).toEqual([
      { status: "cancelled", result: null },
    ]);
    expect(await ledger.events(id)).toEqual(["created", "started", "cancelled"]);
  });

  test("a claim whose reply is lost is handed back, and costs no attempt", async () => {
    const proxy = await startProxy((await freshDatabase()).url);
    const options = { databaseUrl: proxy.url, worker: false, logLevel: "silent" };
    const ledger = await startHandlers({ "lost-claim": () => "done" }, options);
    const id = await ledger.submit("lost-claim");
    proxy.loseReplyTo(FIRST_CLAIM);
    await ledger.startWorker({ lease: "1h" });
    expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 1 });
    expect(await ledger.events(id)).toEqual([
      "created",
      "started",
      "released",
      "resumed",
      "completed",
    ]);
    await ledger.close();
    proxy.close();
  });

  test("a claim whose reply is lost is handed back by a worker that stops at once", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await startProxy(url);
    const options = { databaseUrl: proxy.url, worker: false, logLevel: "silent" };
    const ledger = await startHandlers({ job: hang }, options);
    await ledger.submit("job");
    proxy.loseReplyTo(FIRST_CLAIM);
    await ledger.startWorker({ lease: "1h" });
    await expect.poll(() => sql`select runs from taskledger.tasks`).toEqual([{ runs: 1 }]);
    await ledger.close();
    proxy.close();
    expect(await sql`select worker from taskledger.tasks`).toEqual([{ worker: null }]);
  });

  test("a claim that arrives after its worker has given it up costs no attempt", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await startProxy(url);
    const free = gate();
    const handlers = {
      busy: () => free,
      once: { retry: { maxAttempts: 1 }, handler: () => "ran" },
    };
    const options = { databaseUrl: proxy.url, worker: false, logLevel: "silent" };
    const ledger = await startHandlers(handlers, options);
    const busy = await ledger.submit("busy");
    proxy.detain(FIRST_CLAIM);
    await ledger.startWorker({ lease: "1h", concurrency: 1 });
    await ledger.reaches(busy, "running");
    const id = await ledger.submit("once");
    proxy.deliver();
    await expect.poll(() => ledger.events(id)).toEqual(["created", "started", "released"]);
    free.open();
    expect(await ledger.text(id)).toBe("ran");
    expect(await sql`select from taskledger.tasks where failures > 0`).toHaveLength(0);
    await ledger.close();
    proxy.close();
  });

  test("a message that cannot be made a string stops nobody's progress", async () => {
    const report = (message) => (ctx) => ctx.progress({ progress: 1, message }).then(hang);
    const ledger = await startHandlers({ odd: report(Object.create(null)), plain: report("Fine") });
    const [odd, plain] = [await ledger.submit("odd"), await ledger.submit("plain")];
    await expect.poll(() => ledger.get(odd)).toMatchObject({ statusMessage: "1" });
    await expect.poll(() => ledger.get(plain)).toMatchObject({ statusMessage: "Fine" });
  });

  test("operators see a failure's causes, and clients its message", async () => {
    const cause = new Error("connect ECONNREFUSED");
    const ledger = await startHandlers({ job: () => fail(new Error("fetch failed", { cause })) });
    const { id, statusMessage } = await ledger.run("job");
    expect(statusMessage).toBe("fetch failed");
    expect((await ledger.row(id)).lastError).toBe("fetch failed: connect ECONNREFUSED");
  });
});
