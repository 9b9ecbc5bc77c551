import { defineTask, json, TaskFailedError, text, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";
import { wire2025, wire2026 } from "../support/wire.js";

const once = { maxAttempts: 1 };
const numbers = (count) => Array.from({ length: count }, (_, n) => ({ n }));
const textOf = (result) => result.content[0].text;
const double = { input: { n: z.number() }, handler: (_, { n }) => n * 2 };

async function onPostgres(handlers, options) {
  const { url, sql } = await freshDatabase();
  const ledger = await startHandlers(handlers, { databaseUrl: url, ...options });
  const statuses = async (id) =>
    (await sql`select status from taskledger.tree(${id}) where level > 0`).map((row) => row.status);
  return { ledger, sql, statuses };
}

describe.each(BACKENDS)("children on %s", (backend) => {
  test("call, map and start work with one slot, and a map replays its parent once", async () => {
    let runs = 0;
    const ledger = await startHandlers(
      {
        double,
        whoami: (ctx) => json(ctx.auth),
        large: (_, { n }) => `${n}`.repeat(600_000),
        async parent(ctx) {
          runs++;
          const doubled = await ctx.map("all", "double", numbers(120), { concurrency: 50 });
          const { structuredContent: auth } = await ctx.call("who", ledger.tools[1]);
          const large = await ctx.map("large", "large", numbers(3));
          const started = await ctx.start("later", "double", { n: 21 });
          const none = await ctx.map("none", "double", []);
          const ends = large.map((result) => textOf(result).slice(-1) + textOf(result).length);
          return json({ doubled: doubled.map(textOf), auth, started, none, ends });
        },
      },
      { backend, concurrency: 1 },
    );
    const id = await ledger.submit("parent", {}, { owner: "ann", scopes: ["read"] });
    const { started, ...rest } = JSON.parse(await ledger.text(id));
    expect(rest).toEqual({
      doubled: numbers(120).map(({ n }) => `${n * 2}`),
      auth: { owner: "ann", scopes: ["read"] },
      none: [],
      ends: ["0600000", "1600000", "2600000"],
    });
    expect(await ledger.text(started)).toBe("42");
    expect(runs).toBe(4);
  });
});

describeOnPostgres("children", () => {
  test("a map shows its progress, and keeps to its concurrency", async () => {
    const release = gate();
    let [running, most] = [0, 0];
    const { ledger } = await onPostgres({
      async item(ctx, { n }) {
        most = Math.max(most, ++running);
        await ctx.step("work", () => n < 1200 || release);
        running--;
      },
      parent: async (ctx) =>
        (await ctx.map("all", "item", numbers(1500), { concurrency: 7 })).length,
    });
    const id = await ledger.submit("parent");
    await expect
      .poll(() => ledger.get(id))
      .toMatchObject({ progress: 1200, total: 1500, statusMessage: "1,200 of 1,500" });
    await expect.poll(() => running).toBe(7);
    release.open();
    expect(await ledger.text(id)).toBe("1500");
    expect(most).toBe(7);
  });

  test("a map's progress is no event, also when several children end in one transaction", async () => {
    const { ledger, sql } = await onPostgres({
      item: (ctx) => ctx.waitFor("never"),
      parent: async (ctx) => (await ctx.map("all", "item", numbers(3))).length,
    });
    const id = await ledger.submit("parent");
    await expect.poll(() => ledger.events(id)).toContain("waiting");
    await sql`select taskledger.complete(id, '"done"') from taskledger.tasks where parent_id = ${id}`;
    expect(await ledger.text(id)).toBe("3");
    expect(await ledger.events(id)).not.toContain("updated");
  });

  test("a child that fails, is cancelled or returns an error throws TaskFailedError", async () => {
    const { ledger, statuses } = await onPostgres({
      item: {
        retry: once,
        handler: (ctx, { n }) =>
          [
            () => "fine",
            () => fail("Broken"),
            () => ({ ...text("No such city"), isError: true }),
            () => ledger.cancel(ctx.taskId).then(hang),
            () => ctx.waitFor("never"),
          ][n](),
      },
      async settled(ctx) {
        const results = await ctx.map("all", "item", numbers(4), { settled: true });
        return json(
          results.map(({ value, reason }) =>
            value
              ? textOf(value)
              : [reason instanceof TaskFailedError, reason.status, reason.message],
          ),
        );
      },
      first: (ctx) => ctx.map("all", "item", [{ n: 4 }, { n: 1 }]),
      above: (ctx) => ctx.call("below", "first"),
    });
    expect(JSON.parse(await ledger.text(await ledger.submit("settled")))).toEqual([
      "fine",
      [true, "failed", 'Item 1 of the map "all" (item) failed: Broken'],
      [true, "completed", 'Item 2 of the map "all" (item) failed: No such city'],
      [true, "cancelled", expect.stringContaining("was cancelled")],
    ]);
    const above = await ledger.run("above");
    expect(above).toMatchObject({
      status: "failed",
      attempt: 1,
      statusMessage: 'The child "below" (first) failed: Broken',
    });
    expect(await statuses(above.id)).toEqual(["failed", "cancelled", "failed"]);
  });

  test("however a parent ends, the children that it waits for are cancelled, all the way down", async () => {
    const signals = [];
    const nest = async (ctx, { levels }) => {
      if (levels === 0) return hang(signals.push(ctx.signal));
      if (levels === 12) await ctx.start("free", "free");
      return ctx.call("below", "nest", { levels: levels - 1 });
    };
    const { ledger, sql, statuses } = await onPostgres({ nest, free: (ctx) => ctx.waitFor("go") });
    const endings = [
      (id) => ledger.cancel(id),
      (id) => ledger.complete(id, "enough"),
      (id) => sql`update taskledger.tasks set status = 'failed' where id = ${id}`,
      (id) => sql`update taskledger.tasks set deadline_at = now() where id = ${id}`,
      (id) => sql`delete from taskledger.tasks where id = ${id}`,
    ];
    const ids = await Promise.all(endings.map(() => ledger.submit("nest", { levels: 12 })));
    await expect.poll(() => signals.length).toBe(5);
    await Promise.all(endings.map((end, index) => end(ids[index])));

    await expect.poll(() => signals.every(({ aborted }) => aborted)).toBe(true);
    expect(await statuses(ids[0])).toEqual(["working", ...Array(12).fill("cancelled")]);
    expect(await sql`select distinct tool from taskledger.tasks where finished_at is null`).toEqual(
      [{ tool: "free" }],
    );
  });

  test("a child that loses a ctx.race is cancelled, and its parent goes on", async () => {
    const { ledger, statuses } = await onPostgres({
      slow: hang,
      async parent(ctx) {
        const { name } = await ctx.race({ child: ctx.call("c", "slow"), go: ctx.waitFor("go") });
        return `${name} ${await ctx.waitFor("end")}`;
      },
    });
    const id = await ledger.reaches(await ledger.submit("parent"), "waiting for a signal");
    await ledger.signal(id, "go");
    await expect.poll(() => statuses(id)).toEqual(["cancelled"]);
    await ledger.signal(id, "end", "ended");
    expect(await ledger.text(id)).toBe("go ended");
    expect(await statuses(id)).toEqual(["cancelled"]);
  });

  test("a grandchild's question reaches the root's client, whose list shows no child", async () => {
    const schema = z.object({ colour: z.string() });
    const { ledger } = await onPostgres({
      ask: async (ctx) =>
        (await ctx.elicit("colour", { message: "Which?", schema })).content.colour,
      middle: (ctx) => ctx.call("ask", "ask"),
      root: async (ctx) => (await ctx.map("two", "middle", [{}, {}])).map(textOf).sort().join(),
    });
    const client = wire2026(ledger.url);
    const { taskId } = (await client.request("tools/call", { name: "root" })).result;
    const get = async () => (await client.request("tasks/get", { taskId })).result;
    for (const [open, colour] of [
      [2, "red"],
      [1, "blue"],
    ]) {
      await expect
        .poll(async () => Object.keys((await get()).inputRequests ?? {}))
        .toHaveLength(open);
      const { status, inputRequests } = await get();
      expect(status).toBe("input_required");
      const inputResponses = {
        [Object.keys(inputRequests)[0]]: { action: "accept", content: { colour } },
      };
      await client.request("tasks/update", { taskId, inputResponses });
    }
    expect(await ledger.text(taskId)).toBe("blue,red");
    const { tasks } = (await wire2025(ledger.url).request("tasks/list", {})).result;
    expect(tasks.map((task) => task.taskId)).toEqual([taskId]);
  });

  test("a child that may not be made is refused with the cause, and none is made", async () => {
    const unserved = defineTask({ name: "unserved", handler() {} });
    const { ledger, sql } = await onPostgres({
      double,
      guarded: { requiredScopes: ["admin"], handler: () => "secret" },
      invalid: (ctx) => ctx.map("all", "double", [{ n: 1 }, { n: 2 }, { n: "three" }]),
      scopes: (ctx) => ctx.call("c", "guarded"),
      unknown: (ctx) => ctx.start("c", unserved),
      wide: (ctx) => ctx.map("all", "double", numbers(100_001)),
      endless: (ctx) => ctx.call("self", "endless"),
    });
    const causes = {
      invalid: /^Item 2 of the map "all" is refused.* n: /,
      scopes: "needs the scope admin",
      unknown: '"unserved", which no worker runs',
      wide: "limit of 100000 children",
    };
    for (const [tool, cause] of Object.entries(causes)) {
      const statusMessage = expect.stringMatching(cause);
      expect(await ledger.run(tool)).toMatchObject({ status: "failed", attempt: 1, statusMessage });
    }
    expect(await sql`select from taskledger.tasks where parent_id is not null`).toHaveLength(0);
    expect((await ledger.run("endless")).statusMessage).toContain("limit of 64 levels");
  });

  test("a resume keeps finished children, though they are gone, and resumes the rest", async () => {
    const ran = [];
    let fixed = false;
    const { ledger, sql } = await onPostgres({
      item: {
        retry: once,
        async handler(ctx, { n }) {
          await ctx.step("first", () => ran.push(n));
          return n === 2 && !fixed ? fail("A bug") : n;
        },
      },
      parent: async (ctx) =>
        (await ctx.map("all", "item", numbers(5), { concurrency: 1 })).map(textOf).join(),
    });
    const { id } = await ledger.run("parent");
    await sql`delete from taskledger.tasks where status = 'completed'`;
    fixed = true;
    expect(await ledger.text(await ledger.retry(id, { resume: true }))).toBe("0,1,2,3,4");
    expect(ran).toEqual([0, 1, 2, 3, 4]);
  });

  test("a parent whose row is locked holds up none of its children, and wakes afterwards", async () => {
    const release = gate();
    const { ledger, sql, statuses } = await onPostgres({
      item: () => release,
      parent: async (ctx) => (await ctx.map("all", "item", numbers(3))).length,
    });
    const id = await ledger.reaches(await ledger.submit("parent"), "waiting for children");
    await sql.begin(async (tx) => {
      await tx`select from taskledger.tasks where id = ${id} for update`;
      release.open("done");
      await expect.poll(() => statuses(id)).toEqual(Array(3).fill("completed"));
    });
    expect(await ledger.text(id)).toBe("3");
  });
});
