import { z } from "taskledger";
import { expect, test } from "vitest";
import { startHandlers } from "../support/handlers.js";
import { gate, reaches } from "../support/ledger.js";

const approval = { message: "Pay?", schema: z.object({}), approvers: "finance" };
const ASKING = "Waiting for approval by someone else with the scope finance: Pay?";

test("a handler's own message stays when a wait is withdrawn, although it reads like an approval's", async () => {
  const [reported, raced] = [gate(), gate()];
  const message = "Waiting for approval from the bank";
  const ledger = await startHandlers({
    async job(ctx) {
      await ctx.progress({ message });
      await ctx.race({ never: ctx.waitFor("never"), step: ctx.step("first", () => reported) });
      await ctx.step("second", () => {
        raced.open();
        return gate();
      });
    },
  });
  const id = await reaches(ledger, await ledger.submit("job"), { statusMessage: message });
  reported.open();
  await raced;
  expect((await ledger.get(id)).statusMessage).toBe(message);
});

test("progress does not hide an open approval, and a root stops showing one whose child is cancelled", async () => {
  const asked = gate();
  const ledger = await startHandlers({
    root: (ctx) =>
      Promise.all([ctx.call("pay", "pay").catch(() => {}), ctx.step("stay", () => gate())]),
    async pay(ctx) {
      const work = async () => {
        await asked;
        await ctx.progress({ progress: 1, message: "Busy" });
        await gate();
      };
      await Promise.all([ctx.elicit("ok", approval), ctx.step("work", work)]);
    },
  });
  const root = await reaches(ledger, await ledger.submit("root"), { statusMessage: ASKING });
  const [child] = (await ledger.list({ tool: "pay" })).tasks;
  asked.open();
  await reaches(ledger, child.id, { progress: 1, statusMessage: ASKING });
  await ledger.cancel(child.id);
  await reaches(ledger, root, { status: "working", statusMessage: null });
});

test("an approval that lost a race is not shown while the task sleeps", async () => {
  const ledger = await startHandlers({
    async job(ctx) {
      await ctx.race({ ok: ctx.elicit("ok", approval), go: ctx.waitFor("go") });
      await ctx.progress({ message: "Nobody objected" });
      await ctx.sleep("rest", 1e7);
    },
  });
  const id = await reaches(ledger, await ledger.submit("job"), { statusMessage: ASKING });
  await ledger.signal(id, "go");
  await reaches(ledger, id, { phase: "sleeping" });
  expect((await ledger.get(id)).statusMessage).not.toContain("approval");
});

// The order of a task's follow-ups depends on the map's name.
test.each(["files", "parts"])(
  "the map %s shows its count again once a child's approval is cancelled",
  async (name) => {
    const ledger = await startHandlers({
      root: (ctx) => ctx.map(name, "part", [{ asks: true }, {}], { settled: true }),
      part: (ctx, { asks }) => (asks ? ctx.elicit("ok", approval) : ctx.waitFor("go")),
    });
    const root = await reaches(ledger, await ledger.submit("root"), { statusMessage: ASKING });
    const { tasks } = await ledger.list({ tool: "part" });
    await ledger.cancel(tasks.find(({ statusMessage }) => statusMessage === ASKING).id);
    await reaches(ledger, root, { statusMessage: "1 of 2" });
  },
);
