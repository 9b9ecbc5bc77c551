import { setTimeout as delay } from "node:timers/promises";
import { sql } from "drizzle-orm";
import pLimit from "p-limit";
import { NonRetryableError } from "taskledger";
import { describe, expect, test } from "vitest";
import { CLIENTS, GENERATIONS, sdkClient } from "../support/clients.js";
import { BACKENDS } from "../support/database.js";
import { fail, hang } from "../support/handlers.js";
import { gate } from "../support/ledger.js";
import { shop, startShop } from "./shop.js";

const errorResult = (text) => ({ content: [{ type: "text", text }], isError: true });
const refuse = (message) => fail(new NonRetryableError(message));

describe.each(BACKENDS)("undo, on %s", (backend) => {
  test("takes back each step, the latest first, however the task ends badly", async () => {
    const shops = {};
    async function order(ctx, { end }) {
      shops[end] ??= shop();
      const { step } = shops[end];
      await step(ctx, "reserve");
      await ctx.step("plain", () => {});
      await step(ctx, "charge", ({ idempotencyKey }) => ({ idempotencyKey }));
      if (end === "throws") fail("No courier");
      if (end === "error result") return errorResult("No courier");
      return end === "succeeds" ? "shipped" : ctx.waitFor("packed");
    }
    const ledger = await startShop(
      { order, brief: { handler: order, deadlineMs: 1500 } },
      { backend },
    );
    const ids = {
      throws: await ledger.submit("order", { end: "throws" }),
      "error result": await ledger.submit("order", { end: "error result" }),
      cancelled: await ledger.parked("order", { end: "cancelled" }),
      failed: await ledger.parked("order", { end: "failed" }),
      deadline: await ledger.submit("brief", { end: "deadline" }),
    };
    const good = await ledger.run("order", { end: "succeeds" });
    await ledger.cancel(ids.cancelled);
    await ledger.fail(ids.failed, "Out of stock");

    for (const [end, id] of Object.entries(ids)) {
      const { done, undone } = shops[end];
      expect(await ledger.text(await ledger.undoId(id))).toBe("Undone: charge, reserve");
      expect(done).toEqual(["reserve", "charge", "-charge", "-reserve"]);
      expect(undone.charge.value).toEqual({ idempotencyKey: undone.charge.key });
      expect(await ledger.row(id)).toMatchObject({ undo: "undone" });
    }
    expect(good.undo).toBeNull();
    expect(shops.succeeds.done).toEqual(["reserve", "charge"]);
    expect(await ledger.events(ids.cancelled)).toContain("step_began");
  });

  test("takes back a transaction only if it committed, and a child with its result", async () => {
    const seen = [];
    const add = (tx, cents) => tx.execute(sql`insert into moves values (${cents})`);
    const undo = (tx, cents) => add(tx, -cents);
    const ledger = await startShop(
      {
        child: () => "booked",
        async order(ctx) {
          await ctx.transaction("table", (tx) =>
            tx.execute(sql`create table moves (n int)`).then(() => {}),
          );
          await ctx.transaction("debit", (tx) => add(tx, 5).then(() => 5), { undo });
          await ctx.call("book", "child", {}, { undo: (result) => seen.push(result.content) });
          await ctx.transaction("fee", (tx) => add(tx, 7).then(() => refuse("No")), { undo });
        },
        moves: (ctx) =>
          ctx.transaction("read", async (tx) => {
            const [{ all }] = await tx.select({ all: sql`array_agg(n)::text` }).from(sql`moves`);
            return all;
          }),
      },
      { backend },
    );
    const id = await ledger.submit("order");
    expect(await ledger.text(await ledger.undoId(id))).toBe("Undone: book, debit");
    expect(seen).toEqual([[{ type: "text", text: "booked" }]]);
    expect(await ledger.text(await ledger.submit("moves"))).toBe("{5,-5}");
  });
});

describe("an undo", () => {
  test("reaches a step that began and stored no value, and no step that never began", async () => {
    const { done, undone, step } = shop();
    const ledger = await startShop({
      async order(ctx) {
        await step(ctx, "charge", () => refuse("The reply was lost"));
        await step(ctx, "ship");
      },
    });
    await ledger.undoEnded(await ledger.submit("order"));
    expect(done).toEqual(["charge", "-charge"]);
    expect(undone.charge.value).toBeUndefined();
  });

  test("is not made for a task whose steps have none, or that had begun none", async () => {
    const { step } = shop();
    const ledger = await startShop({
      async order(ctx) {
        await ctx.step("plain", () => {});
        await ctx.waitFor("go");
        await step(ctx, "charge");
      },
    });
    const id = await ledger.parked("order");
    await ledger.cancel(id);
    expect((await ledger.list()).tasks).toMatchObject([{ id, undo: null }]);
  });

  test("does not run again a request that followed the last step, nor a catch or a finally", async () => {
    const { done, step } = shop();
    const ledger = await startShop({
      order: {
        retry: { maxAttempts: 1 },
        async handler(ctx) {
          void ctx.waitFor("open");
          await Promise.race([step(ctx, "charge"), ctx.sleep("loses", 60_000)]);
          done.push("ship");
          await delay(20);
          fail("No courier");
        },
      },
      async waits(ctx) {
        try {
          await step(ctx, "reserve");
          await ctx.waitFor("never");
        } finally {
          done.push("finally");
        }
      },
    });
    await ledger.undoEnded(await ledger.submit("order"));
    const id = await ledger.parked("waits");
    await ledger.cancel(id);
    await ledger.undoEnded(id);
    expect(done).toEqual(["charge", "ship", "-charge", "reserve", "-reserve"]);
  });

  test("can read the handler's variables, also the one that takes its step's value", async () => {
    const seen = [];
    const ledger = await startShop({
      async order(ctx) {
        const hold = await ctx.step("reserve", () => "h1", { undo: () => seen.push(hold) });
        const paid = await ctx.step("charge", () => "c1", { undo: () => seen.push(hold, paid) });
        refuse("No courier");
      },
    });
    await ledger.undoEnded(await ledger.submit("order"));
    expect(seen).toEqual(["h1", "c1", "h1"]);
  });

  test("sees what the last step's value was assigned to, and its replay frees a lock", async () => {
    const refunded = [];
    const mutex = pLimit(1);
    const ledger = await startShop({
      async order(ctx) {
        const ids = [];
        for (const n of [0, 1]) {
          const undo = () => refunded.push(ids[n]);
          ids[n] = await mutex(() => ctx.step(`charge-${n}`, () => `p${n}`, { undo }));
        }
        refuse("No courier");
      },
    });
    for (const _ of [1, 2]) await ledger.undoEnded(await ledger.submit("order"));
    expect(refunded).toEqual(["p1", "p0", "p1", "p0"]);
  });

  test("has names of its own, and its tries also for what follows a call of ctx", async () => {
    const done = [];
    const flaky = (what) =>
      done.push(what) && done.indexOf(what) === done.length - 1 && fail("503");
    const ledger = await startShop({
      async order(ctx) {
        for (const who of ["ann", "bob"]) {
          await ctx.step(`charge-${who}`, () => {}, {
            async undo() {
              await Promise.all([
                ctx.step("refund", () => flaky(`refund ${who}`)),
                ctx.sleep("pause", 1),
              ]);
              if (await ctx.patched("mail")) flaky(`mail ${who}`);
            },
            undoOptions: { retry: { backoffMs: 1 } },
          });
        }
        refuse("No courier");
      },
    });
    expect((await ledger.undoEnded(await ledger.submit("order"))).status).toBe("completed");
    const twice = (who) => ["refund", "refund", "mail", "mail"].map((what) => `${what} ${who}`);
    expect(done).toEqual([...twice("bob"), ...twice("ann")]);
  });

  test("waits for a step that it forgot to await, and is retried from a call that said no", async () => {
    const answers = [false, true];
    const { done, step } = shop();
    const ledger = await startShop({
      async order(ctx) {
        await step(ctx, "reserve");
        await step(ctx, "label", undefined, {
          undo: () => void ctx.step("void", () => refuse("Printed")),
        });
        await step(ctx, "charge", undefined, {
          undo: async () => (await ctx.step("refund", () => answers.shift())) || refuse("Declined"),
        });
        refuse("No courier");
      },
    });
    const undo = await ledger.undoEnded(await ledger.submit("order"));
    expect(undo.statusMessage).toBe(
      '"charge" was not undone: Declined; "label" was not undone: Printed',
    );
    await expect(ledger.retry(undo.id, { from: "reserve" })).rejects.toThrow("no call of an undo");
    const again = await ledger.wait(await ledger.retry(undo.id, { from: "charge:refund" }));
    expect(again.statusMessage).toBe('"label" was not undone: Printed');
    expect(done.filter((name) => name === "-reserve")).toHaveLength(1);
  });

  test("that has failed holds up retries and shows on the parent, until it is given up", async () => {
    const { done, step } = shop();
    const ledger = await startShop({
      async child(ctx) {
        await step(ctx, "charge", undefined, { undo: () => refuse("Card closed") });
        return done.length > 1 ? "shipped" : refuse("No courier");
      },
      trip: (ctx) => ctx.call("book", "child"),
    });
    const { id } = await ledger.run("trip");
    const undo = await ledger.undoEnded((await ledger.list({ parent: id })).tasks[0].id);
    expect((await ledger.get(id)).statusMessage).toContain(`has failed: see the task ${undo.id}`);

    const first = await ledger.reaches(await ledger.retry(id), "waiting for earlier work");
    await ledger.cancel(first);
    const second = await ledger.reaches(await ledger.retry(first), "waiting for earlier work");
    expect((await ledger.row(second)).note).toContain(`${undo.id}, which has failed`);
    expect([await ledger.proceed(undo.id), await ledger.proceed(undo.id)]).toEqual([true, false]);
    expect(await ledger.text(second)).toBe("shipped");
    await expect(ledger.retry(undo.id)).rejects.toThrow("given up");
    expect((await ledger.list({ stuckUndo: true })).tasks).toEqual([]);
  });

  test("that an operator ends with an error result has failed, and can be retried", async () => {
    const { done, step } = shop();
    const ledger = await startShop({
      async order(ctx) {
        await step(ctx, "charge", undefined, { undo: () => done.length === 2 && hang() });
        refuse("No courier");
      },
    });
    const { id } = await ledger.run("order");
    await expect.poll(() => done).toEqual(["charge", "-charge"]);
    const { taskId } = (await ledger.get(id)).undo;
    await ledger.complete(taskId, errorResult("The bank is closed"));
    expect((await ledger.list({ stuckUndo: true })).tasks).toMatchObject([{ id: taskId }]);
    await ledger.wait(await ledger.retry(taskId));
    expect((await ledger.get(id)).undo.state).toBe("undone");
  });

  test("can log, run steps, sleep and call tools through the handler's ctx", async () => {
    const { done, step } = shop();
    const ledger = await startShop(
      {
        refund: (_, { receipt }) => void done.push(`refund ${receipt}`),
        async order(ctx) {
          const { log, call } = ctx;
          await step(ctx, "reserve", undefined, {
            undo: () => ctx.step("release", () => void done.push("release")),
          });
          await ctx.step("charge", () => "c1", {
            async undo(receipt) {
              log.info("refunding");
              await delay(30);
              await ctx.step("tell", () => void done.push("tell"));
              await ctx.sleep("pause", 1);
              await call("refund", "refund", { receipt });
            },
          });
          refuse("No courier");
        },
      },
      { concurrency: 1 },
    );
    const undo = await ledger.undoEnded(await ledger.submit("order"));
    expect(undo.status).toBe("completed");
    expect(done).toEqual(["reserve", "tell", "refund c1", "-reserve", "release"]);
    const { logs } = await (await fetch(`${ledger.url}/api/tasks/${undo.id}`)).json();
    expect(logs.map(({ message }) => message)).toContain("refunding");
  });

  test("has tries of its own, and one that fails for good stops no other and alerts", async () => {
    const { done, step } = shop();
    const alerts = [];
    let isDown = true;
    let tries = 0;
    const ledger = await startShop({
      alert: (_, args) => void alerts.push(args),
      order: {
        onFailure: "alert",
        retry: { maxAttempts: 1 },
        async handler(ctx) {
          const undoOptions = { retry: { backoffMs: 1 } };
          await step(ctx, "reserve", undefined, {
            undo: () => ++tries > 5 || fail("Busy"),
            undoOptions,
          });
          await step(ctx, "charge", undefined, { undo: () => isDown && refuse("Card closed") });
          await ctx.waitFor("never");
        },
      },
    });
    const id = await ledger.parked("order");
    await ledger.cancel(id);
    const undo = await ledger.undoEnded(id);
    expect(undo).toMatchObject({
      status: "failed",
      statusMessage: '"charge" was not undone: Card closed',
    });
    expect(tries).toBe(6);
    expect((await ledger.get(id)).statusMessage).toMatch(
      /cancelled\. Its undo.*failed.*Card closed/,
    );
    await expect
      .poll(() => alerts)
      .toMatchObject([
        { taskId: undo.id, message: expect.stringMatching(`undo of the task ${id}.*Card closed`) },
      ]);
    const page = await (await fetch(`${ledger.url}/console`)).text();
    expect(page).toMatch(/Needs attention.*stuck undo.*Card closed/s);
    expect(await (await fetch(`${ledger.url}/metrics`)).text()).toContain(
      'stuck_undos{tool="order"} 1',
    );
    expect((await ledger.list({ stuckUndo: true })).tasks).toMatchObject([
      { id: undo.id, undoOf: id },
    ]);

    isDown = false;
    done.length = 0;
    const again = await ledger.retry(undo.id);
    expect(await ledger.retry(undo.id, { resume: true })).toBe(again);
    await ledger.text(again);
    expect(done).toEqual(["-charge"]);
    expect((await ledger.get(id)).undo).toMatchObject({ taskId: again, state: "undone" });
    expect((await ledger.list({ stuckUndo: true })).tasks).toEqual([]);
    await expect(ledger.retry(again)).rejects.toThrow("has undone");
  });

  test("comes before a retry of its task, which cannot be resumed", async () => {
    const { done, undone, step } = shop();
    const refund = gate();
    const keys = [];
    const ledger = await startShop({
      async order(ctx) {
        await step(ctx, "charge", ({ idempotencyKey }) => keys.push(idempotencyKey), {
          undo: () => refund,
        });
        return keys.length > 1 ? "shipped" : refuse("No courier");
      },
    });
    const { id } = await ledger.run("order");
    for (const options of [{ resume: true }, { from: "charge" }])
      await expect(ledger.retry(id, options)).rejects.toThrow("its steps are undone");
    const retry = await ledger.reaches(await ledger.retry(id), "waiting for earlier work");
    expect((await ledger.row(retry)).note).toContain(await ledger.undoId(id));
    refund.open();
    expect(await ledger.text(retry)).toBe("shipped");
    expect(done).toEqual(["charge", "-charge", "charge"]);
    expect(keys).toEqual([undone.charge.key, expect.not.stringContaining(keys[0])]);
  });

  test("comes before an equal start of a unique tool, which does not join it", async () => {
    const { done, step } = shop();
    const refund = gate();
    const ledger = await startShop({
      order: {
        unique: true,
        async handler(ctx) {
          await step(ctx, "charge", undefined, { undo: () => refund });
          return done.length > 1 ? "shipped" : refuse("No courier");
        },
      },
    });
    await ledger.run("order");
    const again = await ledger.reaches(await ledger.submit("order"), "waiting for earlier work");
    expect(await ledger.submit("order")).toBe(again);
    refund.open();
    expect(await ledger.text(again)).toBe("shipped");
    expect(done).toEqual(["charge", "-charge", "charge"]);
    expect((await ledger.events(again)).slice(0, 2)).toEqual(["created", "waiting"]);
  });

  test("leaves alone what a resume has kept from a task that succeeded", async () => {
    const { done, step } = shop();
    const ledger = await startShop({
      async order(ctx) {
        await step(ctx, "charge");
        await step(ctx, "mail", () => done.length < 3 || refuse("No mail"));
      },
    });
    const { id } = await ledger.run("order");
    await ledger.undoEnded(await ledger.retry(id, { from: "mail" }));
    expect(done).toEqual(["charge", "mail", "mail", "-mail"]);
  });

  test("of a child comes before its parent's, and a resumed parent starts that child afresh", async () => {
    const { done, step, undoFor } = shop();
    const ledger = await startShop({
      async child(ctx) {
        await step(ctx, "seat");
        await ctx.waitFor("go");
      },
      async trip(ctx) {
        await step(ctx, "charge");
        await ctx.call("book", "child", {}, { undo: undoFor("book") });
      },
      plain: (ctx) => ctx.call("book", "child"),
    });
    async function cancelled(tool) {
      const id = await ledger.submit(tool);
      await expect
        .poll(async () => (await ledger.list({ parent: id })).tasks[0]?.phase)
        .toBe("waiting for a signal");
      await ledger.cancel(id);
      return id;
    }
    await ledger.undoEnded(await cancelled("trip"));
    expect(done.splice(0)).toEqual(["charge", "seat", "-seat", "-book", "-charge"]);

    await ledger.retry(await cancelled("plain"), { resume: true });
    await expect.poll(() => done).toEqual(["seat", "-seat", "seat"]);
  });

  test("cannot be cancelled, by itself or with all the tool's tasks", async () => {
    const { step } = shop();
    const refund = gate();
    const ledger = await startShop({
      order: (ctx) => step(ctx, "charge", () => refuse("No"), { undo: () => refund }),
    });
    const undo = await ledger.undoId(await ledger.submit("order"));
    await expect(ledger.cancel(undo)).rejects.toThrow("cannot be cancelled");
    const all = await fetch(`${ledger.url}/api/tasks/cancel`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ filter: { tool: "order" } }),
    });
    expect(await all.json()).toMatchObject({ count: 0 });
    refund.open();
    await ledger.text(undo);
  });

  test.each([
    [
      "is no function",
      (ctx) => ctx.step("a", hang, { undo: "refund" }),
      "undo: expected a function",
    ],
    [
      "is on a step inside a step",
      (ctx) => ctx.step("a", () => ctx.step("b", hang, { undo() {} })),
      "outer one",
    ],
    ["is on a map", (ctx) => ctx.map("a", "order", [], { undo() {} }), '"undo"'],
    ["is on a start", (ctx) => ctx.start("a", "order", {}, { undo() {} }), "use ctx.call"],
  ])("that %s is refused", async (_, order, message) => {
    const ledger = await startShop({ order });
    expect((await ledger.run("order")).statusMessage).toContain(message);
  });
});

describe("the owner", () => {
  test.each(GENERATIONS)("sees the undo and its end, with the client of %s", async (generation) => {
    const { step } = shop();
    const refund = gate();
    const ledger = await startShop({
      async order(ctx) {
        await step(ctx, "charge", undefined, { undo: () => refund });
        await ctx.waitFor("never");
      },
    });
    const client = await CLIENTS[generation](ledger.url);
    const id = await ledger.reaches(await client.start("order"), "waiting for a signal");
    await client.cancel(id);
    expect(await client.get(id)).toMatchObject({
      status: "cancelled",
      statusMessage: expect.stringContaining("being undone"),
    });
    refund.open();
    await expect
      .poll(async () => (await client.get(id)).statusMessage)
      .toContain("have been undone");
  });

  test("is told in the result, with a client that has no tasks", async () => {
    const { step } = shop();
    const ledger = await startShop({
      order: {
        taskSupport: "optional",
        async handler(ctx, { throws }) {
          await step(ctx, "charge", undefined, { undo: hang });
          return throws ? refuse("No courier") : errorResult("No courier");
        },
      },
    });
    const client = await sdkClient(ledger.url);
    for (const throws of [true, false]) {
      const { content, isError } = await client.callTool({ name: "order", arguments: { throws } });
      expect(isError).toBe(true);
      expect(content.map(({ text }) => text).join(" ")).toMatch(/No courier.* being undone/);
    }
  });
});
