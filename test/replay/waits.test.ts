import { defineTask, json, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS } from "../support/database.js";
import { gate, reaches, startLedger } from "../support/ledger.js";

const confirm = { message: "Sure?", schema: z.object({ yes: z.boolean() }) };
const accept = (content) => ({ action: "accept", content });

describe.each(BACKENDS)("steps and waits on %s", (backend) => {
  /** One ledger for all the tasks of a test, since PGlite is slow to start. */
  async function run(handlers, options = {}) {
    const tools = Object.entries(handlers).map(([name, handler]) =>
      defineTask({ name, retry: { backoffMs: 1 }, handler: (_, ctx) => handler(ctx) }),
    );
    const ledger = await startLedger({ backend, tools, ...options });
    const phaseOf = async (id) =>
      (await ledger.list({ limit: 500 })).tasks.find((task) => task.id === id).phase;
    return {
      ledger,
      parked: (id, phase) => expect.poll(() => phaseOf(id)).toBe(phase),
      value: async (id) => {
        const task = await ledger.wait(id);
        expect(task).toMatchObject({ status: "completed", statusMessage: null });
        return JSON.parse(task.result.content[0].text);
      },
      events: async (id) => (await ledger.history(id)).map(({ event }) => event),
    };
  }

  test("a stored step is not run again, and a replay sees what the first run saw", async () => {
    const seen = [];
    let runs = 0;
    const { ledger, value, events } = await run({
      async job(ctx) {
        const data = await ctx.step("load", () => ({
          run: ++runs,
          at: new Date(0),
          odd: "\0\ud83d",
          gone: undefined,
        }));
        seen.push([
          data,
          await ctx.step("nothing", () => {}),
          await ctx.step("null", () => null),
          await ctx.step("digits", () => "123"),
        ]);
        if (ctx.attempt === 1) throw new Error("once");
        return json(ctx.attempt);
      },
    });
    const id = await ledger.submit("job");

    expect(await value(id)).toBe(2);
    const expected = [
      { run: 1, at: "1970-01-01T00:00:00.000Z", odd: "\0\ud83d" },
      undefined,
      null,
      "123",
    ];
    expect(seen).toStrictEqual([expected, expected]);
    expect((await events(id)).filter((event) => event === "step_saved")).toHaveLength(4);
  });

  test("a parked task holds no slot, uses no attempt, and is not caught by try or finally", async () => {
    const trail = [];
    const { ledger, parked, value, events } = await run(
      {
        async patient(ctx) {
          try {
            await ctx.sleep("nap", 50);
            return json([await ctx.waitFor("go"), ctx.attempt]);
          } catch {
            trail.push("catch");
          } finally {
            trail.push("finally");
          }
        },
        quick: () => json("ran"),
      },
      { concurrency: 1 },
    );
    const id = await ledger.submit("patient");
    await parked(id, "waiting for a signal");
    expect(await value(await ledger.submit("quick"))).toBe("ran");
    expect(trail).toEqual([]);

    expect(await ledger.signal(id, "go", { n: 1 })).toBe(true);
    expect(await value(id)).toEqual([{ n: 1 }, 1]);
    expect(trail).toEqual(["finally"]);
    expect(await events(id)).toEqual([
      "created",
      "started",
      "waiting",
      "woken",
      "resumed",
      "waiting",
      "signalled",
      "woken",
      "resumed",
      "completed",
    ]);
  });

  test("a signal is kept when it comes before its wait, or while the task is parking", async () => {
    const [reached, release] = [gate(), gate()];
    const { ledger, value } = await run({
      async job(ctx) {
        const both = await Promise.all([
          ctx.waitFor("during"),
          ctx.step("hold", async () => {
            reached.open();
            await release;
          }),
        ]);
        return json([both[0], await ctx.waitFor("before")]);
      },
    });
    const id = await ledger.submit("job");
    await reached;
    expect(await ledger.signal(id, "before", "first")).toBe(true);
    expect(await ledger.signal(id, "before", "second")).toBe(false);
    await ledger.signal(id, "during", 7);
    release.open();

    expect(await value(id)).toEqual([7, "first"]);
    expect(await ledger.signal(id, "late")).toBe(false);
  });

  test("two questions are open at once beside a step, and a partial answer is kept", async () => {
    let runs = 0;
    const { ledger, parked, value } = await run({
      job: async (ctx) =>
        json(
          await Promise.all([
            ctx.elicit("one", confirm),
            ctx.elicit("two", { ...confirm, message: "Really?" }),
            ctx.step("slow", () => new Promise((resolve) => setTimeout(resolve, 50, ++runs))),
          ]),
        ),
    });
    const id = await ledger.submit("job");
    await parked(id, "waiting for an answer");
    expect(await ledger.get(id)).toMatchObject({
      status: "input_required",
      statusMessage: "Waiting for an answer: Sure? | Really?",
      questions: [{ name: "one" }, { name: "two" }],
    });

    await expect(ledger.answer(id, "one", accept({ yes: "maybe" }))).rejects.toThrow(
      /Invalid answer to "one": yes/,
    );
    expect(await ledger.answer(id, "unknown", accept({}))).toBe(false);
    expect(await ledger.answer(id, "one", accept({ yes: true }))).toBe(true);
    expect(await ledger.answer(id, "one", accept({ yes: false }))).toBe(false);
    expect(await ledger.get(id)).toMatchObject({
      status: "input_required",
      questions: [{ name: "two" }],
    });
    await ledger.answer(id, "two", { action: "decline" });

    expect(await value(id)).toEqual([
      { ...accept({ yes: true }), by: "library" },
      { action: "decline", by: "library" },
      1,
    ]);
    const answered = (await ledger.history(id)).filter(({ event }) => event === "answered");
    expect(answered).toMatchObject([
      { message: "one", actor: "library", detail: accept({ yes: true }) },
      { message: "two", actor: "library", detail: { action: "decline" } },
    ]);
  });

  test("time-outs reach the handler, and an answer that fails a refinement is asked for again", async () => {
    const even = z.object({ n: z.number().refine((n) => n % 2 === 0, "must be even") });
    const { ledger, value } = await run({
      late: async (ctx) =>
        json([
          await ctx.elicit("q", { ...confirm, timeoutMs: 20 }),
          (await ctx.waitFor("s", { timeoutMs: 20 })) === undefined,
        ]),
      picky: async (ctx) => json(await ctx.elicit("n", { message: "A number?", schema: even })),
    });
    expect(await value(await ledger.submit("late"))).toEqual([{ action: "timeout" }, true]);

    const id = await ledger.submit("picky");
    await expect.poll(() => ledger.answer(id, "n", accept({ n: 1 }))).toBe(true);
    await expect
      .poll(async () => (await ledger.get(id)).questions)
      .toMatchObject([{ name: "n#2", message: "A number? (n: must be even)" }]);
    await ledger.answer(id, "n#2", accept({ n: 2 }));
    expect(await value(id)).toEqual({ ...accept({ n: 2 }), by: "library" });
  });

  test("a step still running when its sibling throws is saved before the retry", async () => {
    let runs = 0;
    const { ledger, value } = await run({
      job: async (ctx) =>
        json(
          await Promise.all([
            ctx.step("slow", () => new Promise((resolve) => setTimeout(resolve, 100, ++runs))),
            ctx.step("flaky", () => (ctx.attempt === 1 ? Promise.reject(new Error("once")) : "ok")),
          ]),
        ),
    });
    expect(await value(await ledger.submit("job"))).toEqual([1, "ok"]);
  });

  test("misuse fails the task at once, and says what is wrong", async () => {
    const cases = {
      twice: [(ctx) => ctx.step("a", () => 1).then(() => ctx.sleep("a", 1)), /"a" is used twice/],
      nested: [
        (ctx) => ctx.step("outer", () => ctx.sleep("inner", 1)),
        /waits inside the step "outer"/,
      ],
      bigint: [(ctx) => ctx.step("big", () => 1n), /step "big" cannot be stored as JSON/],
      nan: [(ctx) => ctx.sleep("nap", Number.NaN), /needs a number of milliseconds/],
      name: [(ctx) => ctx.step("a\0b", () => 1), /Invalid name/],
      form: [
        (ctx) => ctx.elicit("q", { message: "?", schema: z.object({ a: z.object({}) }) }),
        /not a form that MCP can show/,
      ],
    };
    const { ledger } = await run(
      Object.fromEntries(Object.entries(cases).map(([name, [handler]]) => [name, handler])),
    );
    for (const [name, [, message]] of Object.entries(cases)) {
      expect(await ledger.wait(await ledger.submit(name))).toMatchObject({
        status: "failed",
        attempt: 1,
        statusMessage: expect.stringMatching(message),
      });
    }
  });
});

test("a task shows the progress that it reported just before it parked", async () => {
  const polling = defineTask({
    name: "polling",
    async handler(_, ctx) {
      await ctx.progress({ progress: 1, total: 3, message: "Rendering" });
      await ctx.sleep("poll", 3_600_000);
    },
  });
  const ledger = await startLedger({ tools: [polling] });
  // In a row, so that most come while the writer pauses.
  for (let turn = 0; turn < 5; turn++) {
    const id = await reaches(ledger, await ledger.submit("polling"), { phase: "sleeping" });
    expect(await ledger.get(id)).toMatchObject({ progress: 1, statusMessage: "Rendering" });
  }
});
