import { setTimeout as delay } from "node:timers/promises";
import { NonRetryableError, RetryAfterError } from "taskledger";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fail, hang, startHandlers } from "../support/handlers.js";

const range = (length) => Array.from({ length }, (_, n) => n);

describe("when a handler throws", () => {
  test("a step that lost a race and never ends holds the failure up for a bounded time", async () => {
    async function handler(ctx) {
      await Promise.race([ctx.step("hangs", hang), ctx.step("quick", () => 1)]);
      await ctx.step("next", () => fail(new NonRetryableError("Broken")));
    }
    const ledger = await startHandlers({ job: handler }, { lease: "1s" });
    expect(await ledger.run("job")).toMatchObject({ status: "failed", statusMessage: "Broken" });
  });

  test("steps that failed together all run again, also if it wraps the error", async () => {
    const ledger = await startHandlers({
      wraps: async (ctx) => {
        const flaky = (n) => ctx.step(`s${n}`, () => (ctx.attempt === 1 ? fail("down") : n));
        try {
          return `${await Promise.all(range(5).map(flaky))} in attempt ${ctx.attempt}`;
        } catch (cause) {
          throw new Error("The import failed", { cause });
        }
      },
    });
    expect(await ledger.text(await ledger.submit("wraps"))).toBe("0,1,2,3,4 in attempt 2");
  });

  test("a step is stored though the error beside it was wrapped, or was a child's", async () => {
    const charged = [];
    const charge = (ctx, release) =>
      ctx.step("charge", async () => {
        charged.push(ctx.taskId);
        await release;
        await delay(50);
      });
    const beside = (failing, rethrow) => async (ctx) => {
      const other = failing(ctx);
      const seen = other.catch(() => {});
      await Promise.all([charge(ctx, seen), other]).catch(rethrow);
    };
    const ledger = await startHandlers({
      broken: () => fail(new NonRetryableError("broken")),
      wraps: beside(
        (ctx) => ctx.step("mail", () => fail("down")),
        (error) => fail(`Sorry: ${error.message}`),
      ),
      calls: beside((ctx) => ctx.call("mail", "broken"), fail),
    });
    for (const tool of ["wraps", "calls"]) {
      const id = await ledger.submit(tool);
      expect((await ledger.wait(id)).status).toBe("failed");
      await ledger.wait(await ledger.retry(id, { resume: true }));
      expect(charged.splice(0)).toEqual([id]);
    }
  });

  test("early in a replay, a failure that an earlier run went on from is still kept", async () => {
    const done = [];
    let runs = 0;
    const ledger = await startHandlers({
      pays: async (ctx) => {
        runs++;
        try {
          await ctx.step("card", () => (runs === 1 ? fail("declined") : done.push("charged")));
        } catch {
          if (runs === 2) fail("something outside a step");
          await ctx.step("invoice", () => done.push("invoiced"));
        }
        await ctx.sleep("nap", 1);
      },
    });
    const id = await ledger.submit("pays");
    expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 1 });
    expect(done).toEqual(["invoiced"]);
    expect(await ledger.events(id)).toContain("diverged");
  });

  test("RetryAfterError for a step that has used its tries, the step gets another", async () => {
    let [tries, runs] = [0, 0];
    const ledger = await startHandlers({
      polls: (ctx) =>
        ctx
          .step("get", () => (++tries > 2 ? "got" : fail("429")), { retry: { maxAttempts: 1 } })
          .catch(() => (++runs > 5 ? "gave up" : fail(new RetryAfterError(1)))),
    });
    expect(await ledger.text(await ledger.submit("polls"))).toBe("got");
  });

  test("because an answer's refinement threw, the next attempt gets that answer", async () => {
    const ledger = await startHandlers({
      asks: async (ctx) => {
        const url = z.string().refine(() => ctx.attempt > 1 || fail("the check is down"));
        const reply = await ctx.elicit("where", { message: "Where?", schema: z.object({ url }) });
        return reply.content.url;
      },
    });
    const id = await ledger.submit("asks");
    await expect.poll(async () => (await ledger.row(id)).status).toBe("input_required");
    await ledger.answer(id, "where", { action: "accept", content: { url: "here" } });
    expect(await ledger.text(id)).toBe("here");
  });
});

describe("a resume", () => {
  test("runs again all the children that failed together", async () => {
    let fixed = false;
    const ledger = await startHandlers({
      part: (_, { n }) => (fixed ? String(n) : fail(new NonRetryableError("a bug"))),
      whole: async (ctx) => {
        const parts = await Promise.all(range(4).map((n) => ctx.call(`p${n}`, "part", { n })));
        return parts.map(({ content }) => content[0].text).join();
      },
    });
    await ledger.pause("part");
    const id = await ledger.reaches(await ledger.submit("whole"), "waiting for children");
    await ledger.pause("whole");
    await ledger.unpause("part");
    const failed = async () => (await ledger.list({ status: "failed" })).tasks.length;
    await expect.poll(failed).toBe(4);
    await ledger.unpause("whole");
    expect((await ledger.wait(id)).status).toBe("failed");
    fixed = true;
    expect(await ledger.text(await ledger.retry(id, { resume: true }))).toBe("0,1,2,3");
  });

  test("runs again the step whose failure became an error result", async () => {
    let fixed = false;
    const ledger = await startHandlers({
      polite: async (ctx) => {
        const way = await ctx.step("card", () => (fixed ? "card" : fail("no"))).catch(() => "bill");
        try {
          return await ctx.step("send", () => (fixed ? `sent by ${way}` : fail("a bug")));
        } catch (error) {
          return { isError: true, content: [{ type: "text", text: error.message }] };
        }
      },
    });
    const id = await ledger.submit("polite");
    expect((await ledger.wait(id)).result.isError).toBe(true);
    fixed = true;
    expect(await ledger.text(await ledger.retry(id, { resume: true }))).toBe("sent by bill");
  });
});

test("a step that nobody awaits gets all its tries, and an open wait holds nothing up", async () => {
  let tries = 0;
  const ledger = await startHandlers({
    forgets: async (ctx) => {
      void ctx.waitFor("never");
      void ctx.step("mail", () => ++tries === 3 || fail("down"), { retry: { backoffMs: 1 } });
      return ctx.step("work", () => "done");
    },
  });
  expect(await ledger.text(await ledger.submit("forgets"))).toBe("done");
  expect(tries).toBe(3);
});

test("a kept failure with a large body still has its cause", async () => {
  const seen = [];
  const ledger = await startHandlers({
    large: async (ctx) => {
      const cause = Object.assign(new Error("reset"), { code: "ECONNRESET", port: 443 });
      const thrown = Object.assign(new Error("failed", { cause }), { body: range(1000) });
      await ctx
        .step("fetch", () => fail(thrown))
        .catch((error) => seen.push([error.message, error.cause?.code, error.cause?.port]));
      await ctx.sleep("nap", 1);
    },
  });
  await ledger.run("large");
  expect(seen).toEqual(range(2).map(() => ["failed", "ECONNRESET", 443]));
});
