import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { json, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";

const confirm = { message: "Sure?", schema: z.object({}) };

describe.each(BACKENDS)("what a handler has seen, on %s", (backend) => {
  const start = (handlers) => startHandlers(handlers, { backend });

  test("a race has one winner, though the loser settles later", async () => {
    const done = [];
    const branch = (ctx, name) => ctx.step(name, () => void done.push(name));
    const ledger = await start({
      async order(ctx) {
        const paid = await Promise.race([
          ctx.waitFor("paid").then(() => true),
          ctx.sleep("late", 200).then(() => false),
        ]);
        await branch(ctx, paid ? "ship" : "refund");
        await ctx.waitFor("close");
      },
      async first(ctx) {
        const winner = await Promise.any([ctx.waitFor("a"), ctx.waitFor("b")]);
        // Not a step, and the loser is still open.
        await delay(20);
        await ctx.sleep("pause", 1);
        return winner;
      },
    });
    const id = await ledger.submit("order");
    await expect.poll(() => done).toEqual(["refund"]);
    await ledger.reaches(id, "waiting for a signal");
    await ledger.signal(id, "paid");
    await ledger.signal(id, "close");
    await ledger.text(id);
    expect(done).toEqual(["refund"]);

    const early = await ledger.submit("first", {}, { runAt: new Date(Date.now() + 1000) });
    await ledger.signal(early, "b", "b came first");
    await ledger.signal(early, "a", "a came second");
    expect(await ledger.text(early)).toBe("b came first");
  });

  test("a caught failure is thrown again as it was, and an uncaught one is tried again", async () => {
    class Declined extends Error {
      name = "Declined";
      get soft() {
        return this.status === 402;
      }
    }
    const [done, caught] = [[], []];
    let [cards, tries, cleanups] = [0, 0, 0];
    const ledger = await start({
      async pay(ctx) {
        try {
          await ctx.step("card", () => {
            if (cards++ > 0) return done.push("charged");
            const cause = new TypeError("socket closed");
            const headers = { authorization: "Bearer hunter2", "x-id": "7" };
            fail(Object.assign(new Declined("No funds", { cause }), { status: 402, headers }));
          });
        } catch (error) {
          const { name, message, status, headers, cause } = error;
          const kinds = [error instanceof Declined, error instanceof TypeError, error.soft];
          caught.push([...kinds, name, message, status, headers["x-id"], cause.message]);
          await ctx.step("invoice", () => done.push("invoiced"));
        }
        await ctx.sleep("after", 1);
      },
      async tidy(ctx) {
        try {
          return await ctx.step("work", () => (++tries < 3 ? fail("flaky") : "worked"));
        } finally {
          await ctx.step("cleanup", () => ++cleanups);
        }
      },
      wrap: (ctx) =>
        ctx
          .step("work", () => (ctx.attempt === 1 ? fail("flaky") : "worked"))
          .catch(() => fail("Another error")),
    });

    const id = await ledger.submit("pay");
    await ledger.text(id);
    expect(done).toEqual(["invoiced"]);
    const expected = [true, false, true, "Declined", "No funds", 402, "7", "socket closed"];
    expect(caught).toEqual([expected, expected]);
    const detail = await (await fetch(`${ledger.url}/api/tasks/${id}`)).text();
    expect(detail).toContain("No funds: socket closed");
    expect(detail).not.toContain("hunter2");

    expect(await ledger.run("tidy")).toMatchObject({ status: "failed", attempt: 1 });
    expect([tries, cleanups]).toEqual([1, 1]);
    expect(await ledger.run("wrap")).toMatchObject({ status: "completed", attempt: 2 });
  });

  test("waits settle beside a running step, and a step that has lost holds nothing up", async () => {
    const signals = [];
    const stuck = ({ signal }) => hang(signals.push(signal));
    const ledger = await start({
      timer: (ctx) =>
        Promise.race([ctx.step("hangs", stuck), ctx.sleep("limit", 300).then(() => "the sleep")]),
      signal: (ctx) => Promise.race([ctx.step("hangs", stuck), ctx.waitFor("go")]),
      answer: (ctx) =>
        Promise.race([ctx.step("hangs", stuck), ctx.elicit("ok", confirm).then(({ by }) => by)]),
    });
    expect(await ledger.text(await ledger.submit("timer"))).toBe("the sleep");

    const [signalled, asked] = [await ledger.submit("signal"), await ledger.submit("answer")];
    await expect.poll(() => signals.length).toBe(3);
    expect(await ledger.get(asked)).toMatchObject({ status: "input_required" });
    await ledger.signal(signalled, "go", "the signal");
    await ledger.answer(asked, "ok", { action: "accept", content: {} });
    expect(await ledger.text(signalled)).toBe("the signal");
    expect(await ledger.text(asked)).toBe("library");
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true]);
  });

  test("ctx.race closes a losing question and aborts a losing step", async () => {
    const aborted = gate();
    const winners = [];
    const ledger = await start({
      async job(ctx) {
        const { name } = await ctx.race({
          asked: ctx.elicit("ok", confirm).then(({ action }) => action),
          slow: ctx.step("slow", ({ signal }) =>
            hang(signal.addEventListener("abort", aborted.open)),
          ),
          late: ctx.sleep("late", 300),
        });
        winners.push(name);
        return ctx.waitFor("end");
      },
      async again(ctx) {
        const loser = ctx.waitFor("never");
        await ctx.race({ loser, soon: ctx.sleep("soon", 1) });
        await loser;
      },
    });
    const id = await ledger.submit("job");
    await aborted;
    await ledger.reaches(id, "waiting for a signal");
    expect(await ledger.get(id)).toMatchObject({ status: "working", questions: [] });
    expect(await ledger.answer(id, "ok", { action: "accept", content: {} })).toBe(false);
    await ledger.signal(id, "end", "ended");
    expect(await ledger.text(id)).toBe("ended");
    expect(winners).toEqual(["late", "late"]);
    expect(await ledger.events(id)).toContain("withdrawn");

    expect((await ledger.run("again")).statusMessage).toContain("has lost a ctx.race");
  });

  test("a generated default has one value for each task", async () => {
    const seen = [];
    const input = z.object({
      id: z.string().default(randomUUID),
      nested: z.object({ at: z.coerce.date().default(() => new Date()) }).prefault({}),
      given: z.string().default(randomUUID),
    });
    const ledger = await start({
      job: {
        input,
        async handler(ctx, args) {
          seen.push(args);
          if (ctx.attempt === 1) fail("once");
          await ctx.sleep("nap", 5);
          return json(args);
        },
      },
    });
    await ledger.run("job", { given: "mine" });
    expect(seen).toEqual([seen[0], seen[0], seen[0]]);
    expect(seen[2]).toMatchObject({ given: "mine", nested: { at: expect.any(Date) } });
    await ledger.run("job");
    expect(seen[3].id).not.toBe(seen[0].id);
  });

  test("a step that nobody awaits is finished, and its failure is recorded", async () => {
    const ledger = await start({
      job(ctx) {
        ctx.step("forgotten", () => delay(50).then(() => fail("Nobody listens")));
        return "done";
      },
    });
    const id = await ledger.submit("job");
    expect(await ledger.text(id)).toBe("done");
    expect(await ledger.history(id)).toContainEqual(
      expect.objectContaining({
        event: "step_failed",
        message: "forgotten",
        detail: { error: "Nobody listens" },
      }),
    );
  });

  test("a handler whose code has changed passes over what it no longer asks for", async () => {
    let changed = false;
    const ledger = await start({
      async job(ctx) {
        if (!changed) await ctx.step("removed", () => 1);
        const kept = await ctx.step("kept", () => (changed ? "run again" : "kept"));
        await ctx.waitFor("go");
        return kept;
      },
    });
    const id = await ledger.reaches(await ledger.submit("job"), "waiting for a signal");
    changed = true;
    await ledger.signal(id, "go");
    expect(await ledger.text(id)).toBe("kept");
  });
});

test("a wait that ends just as its task would park is neither lost nor recorded as a release", async () => {
  const ledger = await startHandlers({
    async job(ctx) {
      await ctx.step("send", () => ledger.signal(ctx.taskId, "go", "in time"));
      return ctx.waitFor("go");
    },
  });
  const id = await ledger.submit("job");
  expect(await ledger.text(id)).toBe("in time");
  expect((await ledger.events(id)).join()).toBe("created,started,signalled,step_saved,completed");
});
