import { join } from "node:path";
import { sql } from "drizzle-orm";
import { drizzle as onPglite } from "drizzle-orm/pglite";
import { drizzle as onPostgres } from "drizzle-orm/postgres-js";
import * as current from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { eraseTask } from "../../dist/audit/erase-task.js";
import { openAudit } from "../support/audit.js";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { reaches, startLedger } from "../support/ledger.js";
import { importRelease, RELEASES } from "../support/release.js";

const HOUR = 3_600_000;

/** Each step returns the name of the release that ran it, so a step that ran again would show. */
function toolsOf({ defineTask, NonRetryableError, z }, release) {
  const colour = { message: "Which colour?", schema: z.object({ colour: z.string() }) };
  const middles = {
    nothing: () => "-",
    sleep: (ctx) => ctx.sleep("nap", HOUR).then(() => "slept"),
    ask: async (ctx) => (await ctx.elicit("colour", colour)).content.colour,
    async answered(ctx) {
      const { by } = await ctx.elicit("colour", colour);
      await middles.sleep(ctx);
      return `by ${by}`;
    },
    signal: (ctx) => ctx.waitFor("go"),
    several: async (ctx) => {
      const beside = ctx.step("beside", () => release);
      return (await Promise.all([ctx.waitFor("early"), beside, middles.sleep(ctx)])).join("+");
    },
    retry: (ctx) =>
      ctx.attempt > 1 ? `attempt ${ctx.attempt}` : Promise.reject(new Error("Busy")),
    fail: () => (release === "old" ? Promise.reject(new NonRetryableError("Broken")) : "mended"),
  };
  const job = defineTask({
    name: "job",
    input: { middle: z.string() },
    retry: { maxAttempts: 2, backoffMs: HOUR },
    async handler({ middle }, ctx) {
      const first = await ctx.step("first", () => release);
      return `${first} ${await middles[middle](ctx)} ${await ctx.step("last", () => release)}`;
    },
  });
  return [job];
}

async function emptyStorage(backend) {
  return backend === "postgres"
    ? { databaseUrl: (await freshDatabase({ empty: true })).url }
    : { dataDir: tempFolder() };
}

async function openRelease(version, storage, tools) {
  const release = await importRelease(version);
  const ledger = await release.openLedger({ ...storage, tools: tools(release), logLevel: "error" });
  onTestFinished(() => ledger.close());
  return ledger;
}

/** The ledger must be closed, since the embedded database serves one client. */
async function withDrizzle({ databaseUrl, dataDir }, work) {
  const db = databaseUrl ? onPostgres(databaseUrl) : onPglite(join(dataDir, "data"));
  try {
    return await work(db);
  } finally {
    await (databaseUrl ? db.$client.end() : db.$client.close());
  }
}

const bringTimersDue = (storage) =>
  withDrizzle(storage, async (db) => {
    await db.execute(sql`update taskledger.tasks set wake_at = now() where wake_at is not null`);
    await db.execute(
      sql`update taskledger.task_steps set wake_at = now() where wake_at is not null`,
    );
  });

const textOf = async (ledger, id) => (await ledger.wait(id)).result?.content[0].text;

test.each(RELEASES.flatMap((version) => BACKENDS.map((backend) => [version, backend])))(
  "what release %s stored on %s opens whole, and runs to its end",
  async (version, backend) => {
    const storage = await emptyStorage(backend);
    const old = await openRelease(version, storage, (release) => toolsOf(release, "old"));
    const submit = (middle, options) => old.submit("job", { middle }, options);
    const ids = {
      sleeping: await submit("sleep"),
      asking: await submit("ask"),
      answered: await submit("answered", { owner: "library" }),
      awaiting: await submit("signal"),
      several: await submit("several"),
      retrying: await submit("retry"),
      completed: await submit("nothing", { idempotencyKey: "once" }),
      failed: await submit("fail"),
      cancelled: await submit("nothing"),
    };
    await old.cancel(ids.cancelled);
    await old.signal(ids.several, "early", "early");
    const worker = await old.startWorker();
    await reaches(old, ids.sleeping, { phase: "sleeping" });
    await reaches(old, ids.several, { phase: "sleeping" });
    await reaches(old, ids.asking, { status: "input_required" });
    await reaches(old, ids.answered, { status: "input_required" });
    await old.answer(ids.answered, "colour", { action: "decline" });
    await reaches(old, ids.answered, { phase: "sleeping" });
    await reaches(old, ids.awaiting, { phase: "waiting for a signal" });
    await reaches(old, ids.retrying, { phase: "backing off" });
    await Promise.all([old.wait(ids.completed), old.wait(ids.failed)]);
    await worker.stop();
    ids.queued = await submit("nothing");
    const stored = (ledger) =>
      Promise.all(
        Object.values(ids).map(async (id) => [await ledger.get(id), await ledger.history(id)]),
      );
    const before = await stored(old);
    await old.close();
    await bringTimersDue(storage);

    const ledger = await startLedger({ ...storage, tools: toolsOf(current, "new"), worker: false });
    const after = await stored(ledger);
    for (const [index, [task, history]] of before.entries()) {
      expect(after[index][0]).toMatchObject(task);
      // Moving a timer by hand added an event.
      expect(after[index][1].slice(0, history.length)).toMatchObject(history);
    }
    expect(await ledger.submit("job", { middle: "nothing" }, { idempotencyKey: "once" })).toBe(
      ids.completed,
    );
    // Those releases did not store how long a step took.
    const page = await (await fetch(`${ledger.url}/console/tasks/${ids.completed}`)).text();
    expect(page.match(/id="lane-step-first".*?<\/li>/)[0]).not.toContain("&lt;1ms");

    await ledger.startWorker();
    await ledger.answer(ids.asking, "colour", { action: "accept", content: { colour: "teal" } });
    await ledger.signal(ids.awaiting, "go", "signalled");
    ids.retried = await ledger.retry(ids.failed);
    const outcomes = {};
    for (const [name, id] of Object.entries(ids)) {
      const { status, result } = await ledger.wait(id);
      outcomes[name] = result?.content[0].text ?? status;
    }
    expect(outcomes).toEqual({
      sleeping: "old slept new",
      asking: "old teal new",
      answered: "old by library new",
      awaiting: "old signalled new",
      several: "old early+old+slept new",
      retrying: "old attempt 2 new",
      completed: "old - old",
      failed: "failed",
      cancelled: "cancelled",
      queued: "new - new",
      retried: "new mended new",
    });
  },
);

function familyOf({ defineTask, z }, release) {
  const echo = defineTask({ name: "echo", input: { n: z.number() }, handler: ({ n }) => n });
  const pay = defineTask({
    name: "pay",
    async handler(_, ctx) {
      const request = { message: "Pay?", schema: z.object({}), approvers: "finance" };
      return (await ctx.elicit("approve", request)).by;
    },
  });
  const order = defineTask({
    name: "order",
    async handler(_, ctx) {
      const declined = () => Promise.reject(new Error(`declined in ${release}`));
      const card = await ctx.step("card", declined).catch(({ message }) => message);
      await ctx.emit(`Ordered in ${release}. `);
      const items = await ctx.map("items", echo, [{ n: 1 }, { n: 2 }]);
      const paid = await ctx
        .call("pay", pay)
        .catch(({ status }) => ({ content: [{ text: status }] }));
      await ctx.emit(`Paid in ${release}.`);
      const texts = [...items, paid].map(({ content }) => content[0].text);
      return [card, ...texts, await ctx.receive("note")].join(", ");
    },
  });
  return [echo, pay, order];
}

test.each(BACKENDS)(
  "the children, approvals, messages, output and seals of release 0.2.0 go on, on %s",
  async (backend) => {
    const storage = await emptyStorage(backend);
    const old = await openRelease("0.2.0", storage, (release) => familyOf(release, "old"));
    await old.startWorker();
    const [approved, withdrawn] = [await old.submit("order"), await old.submit("order")];
    for (const id of [approved, withdrawn]) {
      await reaches(old, id, { statusMessage: expect.stringContaining("Waiting for approval") });
      await old.send(id, "by post");
    }
    const sealed = async () => await (await old.app.request("http://localhost/metrics")).text();
    await expect.poll(sealed).toMatch(/^taskledger_unsealed_events 0$/m);
    await old.close();

    const tools = familyOf(current, "new");
    const ledger = await startLedger({ ...storage, tools, worker: false });
    const payOf = async (parent) => (await ledger.list({ parent, tool: "pay" })).tasks[0].id;
    await ledger.answer(await payOf(approved), "approve", { action: "accept" }, { by: "fay" });
    expect(await ledger.get(approved)).toMatchObject({ status: "working", statusMessage: null });
    await ledger.cancel(await payOf(withdrawn));

    await ledger.startWorker();
    expect(await textOf(ledger, approved)).toBe("declined in old, 1, 2, fay, by post");
    expect(await textOf(ledger, withdrawn)).toBe("declined in old, 1, 2, cancelled, by post");
    const output = await fetch(`${ledger.url}/files/${approved}/output`);
    expect(await output.text()).toBe("Ordered in old. Paid in new.");
    await ledger.close();

    const audit = await openAudit(storage);
    onTestFinished(audit.close);
    expect(await audit.verify(await audit.checkpoint())).toMatchObject({ problems: [] });
  },
);

/** Handlers whose journals say less than today's. `code` is the release's name, or a change to it. */
function ordersOf({ defineTask }, code, done) {
  const step = (ctx, name, fails) =>
    ctx.step(name, () => {
      done.push(name);
      if (fails && code === "old") throw new Error("No");
    });
  const handlers = {
    async caught(ctx) {
      await ctx.step("outer", () => step(ctx, "inner"));
      await ctx.step("card", () => Promise.reject(new Error("No"))).catch(() => step(ctx, "bill"));
      await Promise.race([ctx.waitFor("never"), step(ctx, "quick")]);
      await ctx.waitFor("go");
    },
    async guarded(ctx) {
      if (code === "new" && (await ctx.patched("fraud"))) await step(ctx, "screen");
      await step(ctx, "charge");
      await ctx.waitFor("go");
    },
    async unguarded(ctx) {
      if (code === "new") await step(ctx, "too late");
      await ctx.waitFor("go");
    },
    siblings: (ctx) => Promise.all([step(ctx, "a", true), step(ctx, "b")]).then(() => "done"),
    refunded: (ctx) => step(ctx, "ship", true).finally(() => step(ctx, "refund")),
  };
  const retry = { backoffMs: HOUR };
  return Object.entries(handlers).map(([name, handler]) =>
    defineTask({ name, retry, handler: (_, ctx) => handler(ctx) }),
  );
}

test.each([
  ["0.1.0", { caught: "completed", guarded: "completed", siblings: "completed" }],
  [
    "0.2.0",
    {
      caught: "completed",
      guarded: "completed",
      siblings: "completed",
      refunded: "failed",
      unguarded: "diverged",
    },
  ],
])("a journal of release %s diverges only if the code has changed", async (version, expected) => {
  const storage = await emptyStorage(BACKENDS[0]);
  const old = await openRelease(version, storage, (release) => ordersOf(release, "old", []));
  await old.startWorker();
  const ids = {};
  for (const tool of Object.keys(expected)) {
    const phase = expect.stringMatching(/signal|backing off/);
    ids[tool] = await reaches(old, await old.submit(tool), { phase });
  }
  await old.close();
  await bringTimersDue(storage);

  const done = [];
  const ledger = await startLedger({ ...storage, tools: ordersOf(current, "new", done) });
  for (const [tool, id] of Object.entries(ids)) {
    await ledger.signal(id, "go");
    const status = expected[tool];
    await reaches(ledger, id, status === "diverged" ? { phase: status } : { status });
    expect((await ledger.history(id)).some(({ event }) => event === "diverged")).toBe(
      status === "diverged",
    );
  }
  expect(done).toEqual(["a"]);
});

describeOnPostgres("the migration converts", () => {
  test("a step that 0.1.0 ran again after 0.2.0 had kept its failure, so that its value stands", async () => {
    const storage = await emptyStorage("postgres");
    const toolsFor = ({ defineTask }, card) => [
      defineTask({
        name: "pay",
        async handler(_, ctx) {
          const said = await ctx.step("card", card).catch(({ message }) => message);
          await ctx.waitFor("first");
          return `${said}, ${await ctx.waitFor("second")}`;
        },
      }),
    ];
    const declined = () => Promise.reject(new Error("declined"));
    const first = await openRelease("0.1.0", storage, (release) => toolsFor(release, () => "paid"));
    const second = await openRelease("0.2.0", storage, (release) => toolsFor(release, declined));
    const id = await second.submit("pay");
    const worker = await second.startWorker();
    await reaches(second, id, { statusMessage: expect.stringContaining('"first"') });
    await worker.stop();
    await second.signal(id, "first");
    await first.startWorker();
    await reaches(second, id, { statusMessage: expect.stringContaining('"second"') });
    await Promise.all([first.close(), second.close()]);

    const ledger = await startLedger({ ...storage, tools: toolsFor(current, declined) });
    await ledger.signal(id, "second", "done");
    expect(await textOf(ledger, id)).toBe("paid, done");
    expect((await ledger.history(id)).map(({ event }) => event)).not.toContain("step_edited");
  });

  test("schedules that 0.2.0 misread, so that they show as broken before they are due", async () => {
    const storage = await emptyStorage("postgres");
    const old = await openRelease("0.2.0", storage, () => []);
    await old.schedule({ name: "aws", cron: "0 12 1 1 ? *", tool: "job" });
    await old.schedule({ name: "fine", cron: "0 0 1 */12 *", tool: "job" });
    await old.schedule({ name: "zone", cron: "0 0 1 7 *", timeZone: "BST", tool: "job" });
    await old.close();

    const ledger = await startLedger(storage);
    await expect
      .poll(async () => (await ledger.schedules()).schedules)
      .toMatchObject([
        { state: "broken", note: expect.stringContaining('"0 12 1 1 *"') },
        { state: "active", nextAt: expect.toSatisfy((at) => at > Date.now()) },
        { state: "broken", note: expect.stringContaining('"BST"') },
      ]);
    expect((await ledger.list()).tasks).toEqual([]);
  });

  test("the extension store's tasks, which 0.2.0 queued, to tasks that wait for their outside worker", async () => {
    const storage = await emptyStorage("postgres");
    const old = await openRelease("0.2.0", storage, () => []);
    const { drizzleExtensionStore } = await importRelease("0.2.0", "adapters/index");
    const { taskId } = await withDrizzle(storage, (db) => drizzleExtensionStore(db).create({}));
    await reaches(old, taskId, { phase: "queued" });
    await old.close();

    await reaches(await startLedger(storage), taskId, { phase: "waiting for an outside worker" });
  });

  test("a root that still shows its child's approval, given while the root was locked", async () => {
    const { url: databaseUrl, sql: query } = await freshDatabase({ empty: true });
    const toolsFor = ({ defineTask, z }) => {
      const pay = defineTask({
        name: "pay",
        async handler(_, ctx) {
          await ctx.elicit("ok", { message: "Pay?", schema: z.object({}), approvers: "finance" });
          return ctx.waitFor("shipped");
        },
      });
      return [pay, defineTask({ name: "order", handler: (_, ctx) => ctx.call("pay", pay) })];
    };
    const old = await openRelease("0.2.0", { databaseUrl }, toolsFor);
    const worker = await old.startWorker();
    const id = await old.submit("order");
    await reaches(old, id, { statusMessage: expect.stringContaining("Waiting for approval") });
    await worker.stop();
    const [child] = await query`select id from taskledger.tasks where tool = 'pay'`;
    await query.begin(async (tx) => {
      await tx`select from taskledger.tasks where id = ${id} for no key update`;
      await old.answer(child.id, "ok", { action: "accept" }, { by: "fay" });
    });
    await old.close();
    expect(await query`select from taskledger.follow_ups`).toHaveLength(1);

    const ledger = await startLedger({ databaseUrl, tools: toolsFor(current) });
    await expect
      .poll(async () => String((await ledger.get(id)).statusMessage))
      .not.toContain("approval");
  });

  test("the links of a task that was removed, so that erasing its parent still reaches its history", async () => {
    const { url: databaseUrl, sql: query } = await freshDatabase({ empty: true });
    const old = await openRelease("0.2.0", { databaseUrl }, (release) => familyOf(release, "old"));
    await old.startWorker();
    const [erased, other] = [await old.submit("order"), await old.submit("order")];
    for (const id of [erased, other])
      await reaches(old, id, { statusMessage: expect.stringContaining("Waiting for approval") });
    await old.close();
    const removed =
      await query`delete from taskledger.tasks where tool = 'echo' returning id, parent_id`;

    const audit = await openAudit({ databaseUrl });
    onTestFinished(audit.close);
    await eraseTask(audit.db, erased, "test");
    expect(removed).toHaveLength(4);
    for (const { id, parent_id: parent } of removed) {
      expect(
        await query`select owner from taskledger.task_events where task_id = ${id} and event = 'created'`,
      ).toEqual([{ owner: parent === erased ? null : "local" }]);
    }
  });
});
