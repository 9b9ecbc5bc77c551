import { defineTask, NonRetryableError, z } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { eraseTask } from "../../dist/audit/erase-task.js";
import { openAudit } from "../support/audit.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, startHandlers } from "../support/handlers.js";
import { probe, startGateway } from "../support/servers.js";

const textsOf = (results) => results.map(({ content }) => content[0].text).join();

/** Mails each name in `state.names`, and fails for those in `state.broken`. */
async function mailing(names, broken, { concurrency = 1, ...options } = {}) {
  const { url, sql } = await freshDatabase();
  const state = { names, broken, mailed: [], waits: false, asks: false };
  const ledger = await startHandlers(
    {
      async mail(ctx, { to }) {
        await ctx.step("render", () => {});
        await ctx.step("send", () =>
          state.broken.includes(to)
            ? fail(new NonRetryableError("Bad address"))
            : state.mailed.push(to),
        );
        if (state.asks) await ctx.elicit("ok", { message: "Done?", schema: z.object({}) });
        return `for ${to}`;
      },
      async all(ctx) {
        const results = await ctx.map(
          "mails",
          "mail",
          state.names.map((to) => ({ to })),
          { concurrency },
        );
        if (state.waits) await ctx.waitFor("go");
        return textsOf(results);
      },
    },
    { databaseUrl: url, ...options },
  );
  const resume = (id) => ledger.retry(id, { resume: true });
  const failedChild = async (parent) =>
    (await ledger.list({ parent, status: "failed" })).tasks[0].id;
  return { ledger, sql, url, state, resume, failedChild };
}

describeOnPostgres("a map's items keep their own children", () => {
  test.each([
    ["drops an item", ["ann", "bob", "cy"]],
    ["reorders them, and adds one", ["cy", "dee", "bob", "ann"]],
    ["has one twice", ["bob", "ann", "ann"]],
  ])("in a resume whose code %s", async (_, names) => {
    const { ledger, state, resume } = await mailing(["ann", "bob", "", "cy"], [""]);
    const { id } = await ledger.run("all");
    state.names = names;
    expect(await ledger.text(await resume(id))).toBe(names.map((name) => `for ${name}`).join());
    expect(state.mailed.toSorted()).toEqual(names.toSorted());
  });

  test("through a resume that left one out", async () => {
    const { ledger, state, resume } = await mailing(["ann", ""], [""]);
    const { id } = await ledger.run("all");
    state.names = [""];
    const second = await ledger.wait(await resume(id));
    state.names = ["ann"];
    expect(await ledger.text(await resume(second.id))).toBe("for ann");
    expect(state.mailed).toEqual(["ann"]);
  });

  test("in a replay, where an item that has none makes the task diverge", async () => {
    const { ledger, state } = await mailing(["ann", "bob", "cy"], []);
    state.waits = true;
    const ids = [await ledger.submit("all"), await ledger.submit("all")];
    for (const id of ids) await ledger.reaches(id, "waiting for a signal");
    state.mailed.length = 0;

    state.names = ["cy", "ann"];
    await ledger.signal(ids[0], "go");
    expect(await ledger.text(ids[0])).toBe("for cy,for ann");

    state.names = ["dee", "bob"];
    await ledger.signal(ids[1], "go");
    await ledger.reaches(ids[1], "diverged");
    expect((await ledger.row(ids[1])).note).toContain("other arguments");
    await ledger.proceed(ids[1]);
    expect(await ledger.text(ids[1])).toBe("for dee,for bob");
    expect(state.mailed).toEqual(["dee"]);
  });
});

describeOnPostgres("a child that failed runs once more", () => {
  test.each([
    "child, then parent",
    "parent, then child",
    "both at once",
    "in bulk",
    "child retried",
  ])("when resumed: %s", async (order) => {
    const { ledger, state, resume, failedChild } = await mailing(["ann", "bob"], ["ann"]);
    const { id } = await ledger.run("all");
    const child = await failedChild(id);
    state.broken = [];
    const bulk = (filter) =>
      fetch(`${ledger.url}/api/tasks/retry`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ filter, resume: true }),
      });
    await {
      "child, then parent": () => resume(child).then(ledger.wait),
      "parent, then child": () =>
        resume(id)
          .then(ledger.wait)
          .then(() => resume(child))
          .then(ledger.wait),
      "both at once": () => Promise.all([resume(id), resume(child)]),
      "in bulk": () => Promise.all([bulk({ tool: "mail" }), bulk({ tool: "all" })]),
      "child retried": () => ledger.retry(child).then(ledger.wait),
    }[order]();
    expect(await ledger.text(await resume(id))).toBe("for ann,for bob");
    expect(state.mailed.toSorted()).toEqual(["ann", "bob"]);
  });

  test("when its resume is still under way, and then asks through the parent", async () => {
    const { ledger, state, resume, failedChild } = await mailing(["ann"], ["ann"]);
    const { id } = await ledger.run("all");
    Object.assign(state, { broken: [], asks: true });
    await ledger.reaches(await resume(await failedChild(id)), "waiting for an answer");
    const parent = await resume(id);
    await expect.poll(() => ledger.get(parent)).toMatchObject({ status: "input_required" });
    const [{ name }] = (await ledger.get(parent)).questions;
    await ledger.answer(parent, name, { action: "accept", content: {} });
    expect(await ledger.text(parent)).toBe("for ann");
    expect(state.mailed).toEqual(["ann"]);
  });

  test("when its resume has succeeded, and has been removed since", async () => {
    const { ledger, sql, state, resume, failedChild } = await mailing(["ann"], ["ann"]);
    const { id } = await ledger.run("all");
    state.broken = [];
    const second = await ledger.wait(await resume(await failedChild(id)));
    await sql`delete from taskledger.tasks where id = ${second.id}`;
    expect((await ledger.wait(await resume(id))).statusMessage).toContain("has been removed");
    expect(state.mailed).toEqual(["ann"]);
  });
});

describeOnPostgres("a resumed parent", () => {
  test.each(["retention", "erasure"])(
    "does not send a call with an unknown outcome again, after %s",
    async (how) => {
      const { url: databaseUrl, sql } = await freshDatabase();
      const server = await probe();
      const tools = [defineTask({ name: "parent", handler: (_, ctx) => ctx.call("pay", "crash") })];
      const ledger = await startGateway({ probe: server.entry }, ["crash"], { databaseUrl, tools });
      const { id } = await ledger.wait(await ledger.submit("parent"));
      const [child] = (await ledger.list({ parent: id })).tasks;
      expect(child.statusMessage).toContain("outcome unknown");
      if (how === "erasure") {
        const audit = await openAudit({ databaseUrl });
        onTestFinished(audit.close);
        await eraseTask(audit.db, child.id, "test");
      } else {
        await sql`update taskledger.tasks set expires_at = now() - interval '1 year' where id = ${child.id}`;
        await expect
          .poll(() => sql`select from taskledger.tasks where id = ${child.id}`)
          .toHaveLength(0);
      }
      const second = await ledger.wait(await ledger.retry(id, { resume: true }));
      const third = await ledger.wait(await ledger.retry(second.id, { resume: true }));
      expect(third.statusMessage).toMatch(/"pay".* is not run again: it has been removed/);
      expect(server.calls()).toEqual(["crash"]);

      await ledger.wait(await ledger.retry(third.id, { from: "pay" }));
      expect(server.calls()).toEqual(["crash", "crash"]);
    },
  );

  test("runs a removed child that had stored nothing, with the keys that it had", async () => {
    const { url, sql } = await freshDatabase();
    const keys = [];
    const ledger = await startHandlers(
      {
        child: {
          retry: { maxAttempts: 1 },
          handler: (ctx) =>
            ctx.step("pay", (step) => (keys.push(step.idempotencyKey) > 1 ? "paid" : fail("No"))),
        },
        parent: (ctx) => ctx.call("child", "child"),
      },
      { databaseUrl: url },
    );
    const { id } = await ledger.run("parent");
    await sql`delete from taskledger.tasks where parent_id = ${id}`;
    expect(await ledger.text(await ledger.retry(id, { resume: true }))).toBe("paid");
    expect(keys).toEqual([keys[0], keys[0]]);
  });

  test("does not reopen a failure that its child has refunded", async () => {
    const done = [];
    const ledger = await startHandlers({
      child: (ctx) =>
        ctx
          .step("ship", () => done.push("ship") > 1 || fail("No"))
          .finally(() => ctx.step("refund", () => done.push("refund"))),
      parent: (ctx) => ctx.call("order", "child"),
    });
    const resumed = await ledger.retry((await ledger.run("parent")).id, { resume: true });
    expect((await ledger.wait(resumed)).statusMessage).toContain('"refund" followed');
    expect(done).toEqual(["ship", "refund"]);
  });
});

describeOnPostgres("the resume of a child", () => {
  test("is refused once an ancestor has refunded it or started again, in bulk too", async () => {
    const ledger = await startHandlers({
      ship: () => fail(new NonRetryableError("No courier")),
      middle: (ctx) => ctx.call("ship", "ship"),
      order: (ctx) =>
        ctx.call("middle", "middle").catch(() => ctx.step("refund", () => "refunded")),
    });
    const newest = async () => (await ledger.list({ tool: "ship" })).tasks[0].id;
    await ledger.run("order");
    await expect(ledger.retry(await newest(), { resume: true })).rejects.toThrow('with "refund"');
    const bulk = await fetch(`${ledger.url}/api/tasks/retry`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ filter: { status: "failed" }, resume: true }),
    });
    expect(await bulk.json()).toMatchObject({ count: 0 });

    const { id } = await ledger.run("middle");
    const child = await newest();
    await ledger.retry(id);
    await expect(ledger.retry(child, { resume: true })).rejects.toThrow("started again");
  });

  test("is refused if its parent has reported the failure upwards, or it has lost a race", async () => {
    const ledger = await startHandlers({
      ship: () => fail(new NonRetryableError("No courier")),
      slow: (ctx) => ctx.waitFor("never"),
      middle: (ctx) => ctx.call("ship", "ship").catch(() => "not shipped"),
      order: (ctx) => ctx.call("middle", "middle"),
      racer: (ctx) =>
        ctx.race({ slow: ctx.call("slow", "slow"), late: ctx.sleep("late", 1) }).then(() => {}),
    });
    const resume = async (tool) =>
      ledger.retry((await ledger.list({ tool })).tasks[0].id, { resume: true });
    await Promise.all([ledger.run("order"), ledger.run("racer")]);
    await expect(resume("ship")).rejects.toThrow("completed without it");
    await expect(resume("slow")).rejects.toThrow("stopped waiting for it");
  });

  test("follows from that of a settled map's parent, whose items may hold its id", async () => {
    const mailed = [];
    let fixed = false;
    const ledger = await startHandlers({
      mail: (_, { to }) =>
        to === "bob" && !fixed ? fail(new NonRetryableError("No")) : mailed.push(to),
      async all(ctx) {
        await ctx.call("first", "mail", { to: "cy", job: ctx.taskId });
        const items = ["ann", "bob"].map((to) => ({ to, job: ctx.taskId }));
        const results = await ctx.map("mails", "mail", items, { settled: true });
        for (const { reason } of results) if (reason) throw reason;
      },
    });
    const { id } = await ledger.run("all");
    fixed = true;
    await ledger.text(await ledger.retry(id, { resume: true }));
    expect(mailed).toEqual(["cy", "ann", "bob"]);
  });
});
