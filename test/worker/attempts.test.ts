import { once } from "node:events";
import { defineTask, json, NonRetryableError, text, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS } from "../support/database.js";
import { gate, startLedger } from "../support/ledger.js";

const eventsOf = async (ledger, id) => (await ledger.history(id)).map(({ event }) => event);
const thrower = (value) => () => {
  throw value;
};

describe.each(BACKENDS)("attempts on %s", (backend) => {
  test("a throw is retried with a backoff that doubles, until the attempts are used up", async () => {
    const retry = { maxAttempts: 3, backoffMs: 200 };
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
    // From each start, since an event is stamped a moment after its backoff has begun.
    expect(history[3].at - history[1].at).toBeGreaterThanOrEqual(200);
    expect(history[5].at - history[3].at).toBeGreaterThanOrEqual(400);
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
    const ledger = await startLedger({ backend, tools: [defineTask({ name: "job", handler })] });
    const id = await ledger.submit("job");
    await running;
    await ledger.cancel(id);
    await returned;

    expect(await ledger.get(id)).toMatchObject({ status: "cancelled", result: null });
    expect(await eventsOf(ledger, id)).toEqual(["created", "started", "cancelled"]);
  });
});
