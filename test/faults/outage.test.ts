import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { defineTask } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../support/cluster.js";
import { describeWithBinaries, freshDatabase, psql } from "../support/database.js";
import { gate, startLedger } from "../support/ledger.js";
import { serve, work } from "../support/processes.js";
import { startProxy } from "../support/proxy.js";
import { outcome, probe, serversFile } from "../support/servers.js";
import { faultTools } from "./tools.js";

const lease = 3000;
const retry = { maxAttempts: 1 };

async function ownProxy(url) {
  const proxy = await startProxy(url);
  onTestFinished(proxy.close);
  return proxy;
}

async function crashing() {
  const cluster = await startCluster({ fsync: "off" });
  onTestFinished(() => cluster.remove());
  return { url: cluster.url, direct: cluster.url, harm: cluster.stop, mend: cluster.start };
}

async function silent() {
  const { url: direct } = await freshDatabase();
  const proxy = await ownProxy(direct);
  return { url: proxy.url, direct, harm: proxy.blackHole, mend: proxy.restore };
}

/** Its first run lasts until it is aborted, which shows that the leases have run out. */
function canary(options) {
  const [started, aborted] = [gate(), gate()];
  let runs = 0;
  async function handler(_, { signal, attempt }) {
    if (++runs > 1) return `attempt ${attempt}`;
    started.open();
    await once(signal, "abort");
    aborted.open();
    return "cut short";
  }
  return { started, aborted, tool: defineTask({ name: "canary", retry, handler, ...options }) };
}

describeWithBinaries("an outage that is longer than the lease", () => {
  test.each([
    ["crashes", crashing],
    ["goes silent", silent],
  ])("loses no result, step, call or attempt when Postgres %s", async (_, setUp) => {
    const { url: databaseUrl, direct, harm, mend } = await setUp();
    const [early, late, back] = [gate(), gate(), gate()];
    const ran = [];
    const until = (name, moment) => async () => {
      ran.push(name);
      await moment;
      return name;
    };
    const { tool, started, aborted } = canary();
    const handlers = {
      early: until("early", early),
      late: until("late", late),
      after: until("after", back),
      // It takes the signal, and so is aborted with both values unstored.
      async steps(_, ctx) {
        ctx.signal.throwIfAborted();
        const steps = ["one", "two"].map((name) => ctx.step(name, until(name, early)));
        return (await Promise.all(steps)).join();
      },
      // Neither the signal nor the inner step makes the running step one that an abort would stop.
      async nested(_, ctx) {
        ctx.signal.throwIfAborted();
        await ctx.step("outer", () => ctx.step("inner", () => {}));
        return ctx.step("nested", until("nested", late));
      },
      timed: (_, ctx) => ctx.step("timed", until("timed", early)),
      slowStep: (_, ctx) => ctx.step("slow", until("slow", late), { undo() {} }),
    };
    const tools = Object.entries(handlers).map(([name, handler]) =>
      defineTask({ name, retry, handler, timeoutMs: name === "timed" ? lease : undefined }),
    );
    const [answered, open] = [await probe(), await probe()];
    const servers = serversFile({
      answered: answered.entry,
      open: { ...open.entry, taskledger: { prefix: "open_" } },
    });
    const shared = { databaseUrl, lease, logLevel: "silent" };
    const ledger = await startLedger({ ...shared, tools: [tool, ...tools], servers });
    // Another worker and a server sweep too, and may be back first.
    const others = faultTools(databaseUrl);
    await Promise.all([
      startLedger(shared),
      serve(others.tools, others.env, "--no-worker", "--lease", "3s"),
    ]);
    const ids = await Promise.all([
      ...["canary", ...Object.keys(handlers)].map((name) => ledger.submit(name)),
      ...["effect", "open_effect", "open_lookup"].map((name) =>
        ledger.submit(name, { held: true }),
      ),
    ]);
    await started;
    await expect.poll(() => ran.length + answered.calls().length + open.calls().length).toBe(11);

    await harm();
    early.open();
    answered.go();
    await aborted;
    // The call that is safe to repeat is stopped.
    await expect.poll(open.calls).toContain("cancelled");
    late.open();
    await mend();
    await expect.poll(() => ledger.get(ids[0])).toMatchObject({ status: "completed" });
    back.open();
    open.go();

    expect(await Promise.all(ids.map((id) => outcome(ledger, id)))).toEqual([
      ...["attempt 1", "early", "late", "after", "one,two", "nested", "timed", "slow"],
      ...["done ", "done ", "done "],
    ]);
    expect(ran).toHaveLength(8);
    expect([answered.calls(), open.calls().sort()]).toEqual([
      ["effect"],
      ["cancelled", "effect", "lookup", "lookup"],
    ]);
    expect(psql(direct, "select sum(failures + lapses) from taskledger.tasks", "-At")).toBe("0\n");
  });

  test("costs no attempt to a handler that takes its signal just as the database is back", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await ownProxy(url);
    const { tool, started, aborted } = canary();
    const [entered, back, done] = [gate(), gate(), gate()];
    async function handler(_, ctx) {
      entered.open();
      await back;
      await Promise.race([done, once(ctx.signal, "abort")]);
      return `attempt ${ctx.attempt}`;
    }
    const tools = [tool, defineTask({ name: "heeds_late", retry, handler })];
    const ledger = await startLedger({ databaseUrl: proxy.url, tools, lease, logLevel: "silent" });
    const [, id] = await Promise.all(tools.map(({ name }) => ledger.submit(name)));
    await Promise.all([started, entered]);

    proxy.blackHole();
    await aborted;
    // The statement that hangs must be older than the lease, and not yet have timed out.
    await expect
      .poll(() => sql`select from taskledger.workers where alive_until < now() - interval '0.6 s'`)
      .toHaveLength(1);
    proxy.restore();
    await ledger.get(id);
    await ledger.get(id);
    back.open();
    await expect
      .poll(
        () =>
          sql`select from taskledger.workers where steady_from between started_at + interval '1 s' and now()`,
      )
      .toHaveLength(1);
    done.open();
    expect(await outcome(ledger, id)).toBe("attempt 1");
  });

  test("costs no attempt to a task whose claim is answered as its lease ends", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await ownProxy(url);
    const handler = (_, { signal }) => delay(lease / 3, "ran", { signal });
    const tools = [defineTask({ name: "once", retry, handler })];
    const options = { databaseUrl: proxy.url, tools, lease, worker: false, logLevel: "silent" };
    const ledger = await startLedger(options);
    const id = await ledger.submit("once");
    await ledger.startWorker();
    proxy.blackHole();
    // The outage's length is what is tested.
    await delay(lease - 100);
    proxy.restore();
    expect(await outcome(ledger, id)).toBe("ran");
    expect(await sql`select lapses from taskledger.tasks`).toEqual([{ lapses: 0 }]);
  });

  test("of the only worker leaves its task alone, though a server sweeps", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await ownProxy(url);
    const { tools, env, count, open } = faultTools(url);
    const ledger = await startLedger({ databaseUrl: url, worker: false });
    await Promise.all([
      serve(tools, env, "--no-worker"),
      work(tools, { ...env, DATABASE_URL: proxy.url }, "--lease", "2s"),
    ]);
    const id = await ledger.submit("gated");
    await expect.poll(() => count("runs")).toBe(1);
    proxy.blackHole();
    open();
    await expect
      .poll(() => sql`select from taskledger.tasks where lease_until < now() - interval '3 s'`)
      .toHaveLength(1);
    proxy.restore();
    expect([await outcome(ledger, id), count("runs")]).toEqual(["attempt 1", 1]);
  });

  test("of one worker stops its work, and another worker takes over within the limit", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await ownProxy(url);
    const limited = canary({ retry: { maxAttempts: 2 }, concurrency: 1 });
    const between = gate();
    const ran = [];
    const stepping = defineTask({
      name: "stepping",
      async handler(_, ctx) {
        ran.push(`entered ${ctx.attempt}`);
        if (ctx.attempt === 1) await between;
        return ctx.step("next", () => ran.push(`step ${ctx.attempt}`) && `attempt ${ctx.attempt}`);
      },
    });
    const options = { tools: [limited.tool, stepping], lease, logLevel: "silent" };
    const cutOff = await startLedger({ ...options, databaseUrl: proxy.url });
    const ids = [await cutOff.submit("canary"), await cutOff.submit("stepping")];
    await limited.started;
    await expect.poll(() => ran).toHaveLength(1);
    const other = await startLedger({ ...options, databaseUrl: url });

    proxy.blackHole();
    await limited.aborted;
    for (const id of ids) expect(await outcome(other, id)).toBe("attempt 2");
    between.open();
    proxy.restore();
    await expect
      .poll(async () => (await fetch(`${cutOff.url}/metrics`)).text())
      .toMatch(/outcomes_total\{tool="stepping",outcome="lost"\} 1/);
    expect(ran).toEqual(["entered 1", "entered 2", "step 2"]);
    expect(await sql`select from taskledger.task_events where event = 'released'`).toHaveLength(0);
  });

  test("does not keep a worker from shutting down, and its task starts again afterwards", async () => {
    const { url, harm, mend } = await crashing();
    const { tools, env, count, open } = faultTools(url);
    const worker = await work(tools, { ...env, TASKLEDGER_SHUTDOWN_GRACE: "3s" }, "--lease", "2s");
    const ledger = await startLedger({ databaseUrl: url, worker: false, logLevel: "silent" });
    const id = await ledger.submit("gated");
    await expect.poll(() => count("runs")).toBe(1);
    await harm();
    open();
    expect(await worker.kill("SIGTERM")).toBe(0);
    await mend();
    await work(tools, env);
    expect(await outcome(ledger, id)).toBe("attempt 2");
  });
});
