import { setTimeout as delay } from "node:timers/promises";
import { NonRetryableError, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";
import { cli } from "../support/processes.js";

const PARKED = "waiting for a signal";

/** A handler that makes the calls that `code.now` names. "paid" is a wait. */
function changing(...now) {
  const [code, done] = [{ now }, []];
  async function order(ctx) {
    for (const call of code.now) {
      if (typeof call === "function")
        await call(ctx, (name) => ctx.step(name, () => done.push(name)));
      else await (call === "paid" ? ctx.waitFor(call) : ctx.step(call, () => done.push(call)));
    }
    return "shipped";
  }
  return { code, done, order };
}

/** A paid order that has waited through a change of code, and has now been woken. */
async function deployed(before, after, options) {
  const { code, done, order } = changing(...before);
  const ledger = await startHandlers({ order }, options);
  const id = await ledger.reaches(await ledger.submit("order"), PARKED);
  code.now = after;
  await ledger.signal(id, "paid");
  return { ledger, id, code, done };
}

const OLD = ["charge", "paid", "ship"];
const screened = (ctx, step) => ctx.patched("fraud-check").then((isOn) => isOn && step("screen"));

describe.each(BACKENDS)("a step added in a task's past, on %s", (backend) => {
  test("stops it as diverged, for everyone to see, until it is told to proceed", async () => {
    const { ledger, id, done } = await deployed(OLD, ["screen", ...OLD], { backend });
    await ledger.reaches(id, "diverged");
    const said = expect.stringMatching(/called "charge" before.*"screen" instead.*ctx\.patched/);
    expect(await ledger.row(id)).toMatchObject({
      status: "working",
      attempt: 1,
      note: said,
      statusMessage: said,
    });
    expect((await ledger.list({ phase: "diverged" })).tasks).toHaveLength(1);
    const metrics = await (await fetch(`${ledger.url}/metrics`)).text();
    expect(metrics).toContain('taskledger_diverged_tasks{tool="order"} 1');
    expect(metrics).toContain('taskledger_outcomes_total{tool="order",outcome="diverged"} 1');
    expect(done).toEqual(["charge"]);

    expect(await ledger.proceed(id)).toBe(true);
    expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 1 });
    expect(done).toEqual(["charge", "screen", "ship"]);
    expect((await ledger.events(id)).join()).toContain("diverged,edited,proceeded,resumed");
    expect(await ledger.proceed(id)).toBe(false);
  });

  test("is left out by ctx.patched", async () => {
    const { ledger, id, done } = await deployed(
      OLD,
      [screened, "charge", screened, "paid", "ship"],
      { backend },
    );
    await ledger.text(id);
    expect(done.splice(0)).toEqual(["charge", "ship"]);
  });
});

test("ctx.patched stays true through replays, and is true at a point that is still ahead", async () => {
  const { ledger, id, code, done } = await deployed(OLD, ["charge", "paid", screened, "ship"]);
  await ledger.text(id);
  expect(done.splice(0)).toEqual(["charge", "screen", "ship"]);

  code.now = [screened, ...OLD];
  const next = await ledger.reaches(await ledger.submit("order"), PARKED);
  await ledger.signal(next, "paid");
  await ledger.text(next);
  expect(done).toEqual(["screen", "charge", "ship"]);
});

test.each([
  ["a step before the wait that it is in", ["charge", "screen", "paid"], /"paid".*"screen"/],
  ["a renamed step", ["pay", "paid"], /"charge".*"pay"/],
  ["a removed wait", ["charge", "ship"], /"paid".*"ship"/],
  ["an early return", [], /"charge".*returned instead/],
  ["a throw", [() => fail("Refused"), ...OLD], /"charge".*threw "Refused"/],
  ["a final throw", [() => fail(new NonRetryableError("No")), ...OLD], /threw "No"/],
  ["a bad option", [(ctx) => ctx.step("charge", 1)], /threw .*needs a function/],
  ["a step that has become a child", [(ctx) => ctx.call("charge", "order")], /in another way/],
])("%s makes a task diverge, and it goes on once the code fits again", async (_, after, said) => {
  const { ledger, id, code, done } = await deployed(OLD, after);
  await ledger.reaches(id, "diverged");
  expect((await ledger.row(id)).note).toMatch(said);
  code.now = OLD;
  expect(await ledger.wait(id)).toMatchObject({
    status: "completed",
    attempt: 1,
    statusMessage: null,
  });
  expect(done).toEqual(["charge", "ship"]);
});

const raced = (ctx) => ctx.race({ never: ctx.waitFor("never"), soon: ctx.sleep("soon", 1) });
const beside = (ctx, step) => Promise.all([ctx.waitFor("paid"), step("notify")]);

test.each([
  ["removed", ["a", "b", "c", "paid"], ["b", "paid", "ship"], "a b c ship"],
  ["reordered", ["a", "b", "paid"], ["b", "paid", "a", "ship"], "a b ship"],
  ["removed beside the wait", [beside], ["paid", "ship"], "notify ship"],
  ["removed before a race", ["a", raced, "b", "paid"], [raced, "b", "paid"], "a b"],
  ["rid of their guard", [screened, ...OLD], ["screen", ...OLD], "screen charge ship"],
  ["added after the wait", OLD, ["charge", "paid", "pack", "ship"], "charge pack ship"],
])("steps can be %s", async (_, before, after, effects) => {
  const { ledger, id, done } = await deployed(before, after);
  expect(await ledger.text(id)).toBe("shipped");
  expect(done.join(" ")).toBe(effects);
});

test("code from before a guarded change does not take a task that has the change", async () => {
  const { ledger, id, done } = await deployed([screened, "paid"], ["paid", "screen later"]);
  await ledger.reaches(id, "diverged");
  expect(done).toEqual(["screen"]);
});

test("a wait that was opened early does not make up for all that a replay leaves out", async () => {
  const flow = (middle) => async (ctx, step) => {
    const paid = ctx.waitFor("paid");
    await middle(ctx, step);
    await paid;
  };
  const approved = async (ctx, step) => (await step("charge")) && ctx.waitFor("approval");
  const { ledger, id, done } = await deployed([flow(approved)], [flow(() => {}), "charge later"]);
  await ledger.reaches(id, "diverged");
  expect(done).toEqual(["charge"]);
});

test("after proceed, a race has the winner that it had, and ctx.patched the answer", async () => {
  const pay = async (ctx, step) => {
    const early = await Promise.race([ctx.waitFor("early"), ctx.sleep("late", 1)]);
    await step(early ? "ship" : "refund");
  };
  const guarded = async (ctx, step) => step((await ctx.patched("psp")) ? "new charge" : "charge");
  const { code, done, order } = changing(pay, "charge", "paid");
  const ledger = await startHandlers({ order });
  const id = await ledger.submit("order");
  await expect.poll(() => done).toContain("charge");
  await ledger.signal(await ledger.reaches(id, PARKED), "early", true);
  await ledger.reaches(id, PARKED);
  code.now = ["audit", pay, guarded, "paid"];
  await ledger.signal(id, "paid");
  await ledger.proceed(await ledger.reaches(id, "diverged"));
  await ledger.text(id);
  expect(done).toEqual(["refund", "charge", "audit"]);
});

test.each([
  ["step", ["reserve stock", "paid"]],
  ["wait", ["reserve", (ctx) => ctx.waitFor("settled")]],
])("after proceed past a renamed %s, a guard further on is true", async (_, renamed) => {
  const { ledger, id, done } = await deployed(["reserve", "paid"], [...renamed, "pack", screened]);
  await ledger.signal(await ledger.reaches(id, "diverged"), "settled");
  await ledger.proceed(id);
  await ledger.text(id);
  expect(done.slice(-2)).toEqual(["pack", "screen"]);
});

test("ctx.patched is false before a step that has failed, and that step's guard can be removed", async () => {
  const keys = [];
  const flaky = (ctx, name) =>
    ctx.step(name, () => keys.push(name) && (ctx.attempt > 1 || fail("Timed out")));
  const ledger = await startHandlers({
    added: async (ctx) => flaky(ctx, ctx.attempt > 1 && (await ctx.patched("psp")) ? "new" : "old"),
    removed: async (ctx) =>
      (ctx.attempt > 1 || (await ctx.patched("fraud"))) && flaky(ctx, "screen"),
  });
  for (const tool of ["added", "removed"]) await ledger.run(tool);
  expect(keys).toEqual(["old", "old", "screen", "screen"]);
});

test("a run that diverges emits nothing and aborts nothing, and neither do the tries after it", async () => {
  let [runs, aborts] = [0, 0];
  const say = (text) => (ctx) => ctx.emit(text);
  const listen = (ctx) => ctx.signal.addEventListener("abort", () => aborts++) ?? runs++;
  const before = ["charge", say("Charged. "), "paid", say("Shipped.")];
  const { ledger, id, code } = await deployed(before, [listen, say("Refused. ")]);
  await expect.poll(() => runs).toBeGreaterThan(1);
  code.now = before.slice(1);
  await ledger.text(id);
  expect(await (await fetch(`${ledger.url}/files/${id}/output`)).text()).toBe("Charged. Shipped.");
  expect(aborts).toBe(0);
});

test("a call that is named at random is never made a second time", async () => {
  let calls = 0;
  const name = () => `model-${Math.random()}`;
  const model = () => ++calls;
  const ledger = await startHandlers({
    model,
    child: (ctx) => ctx.call(name(), "model"),
    step: (ctx) => ctx.step(name(), model).then(() => ctx.sleep("nap", 1)),
    beside: (ctx) => Promise.all([ctx.step(name(), model), ctx.sleep("nap", 1500)]),
    retried: (ctx) => ctx.step(name(), () => fail(`${model()}`), { retry: { backoffMs: 1500 } }),
  });
  const ids = await Promise.all(
    ["child", "step", "beside", "retried"].map((tool) => ledger.submit(tool)),
  );
  for (const id of ids) await ledger.reaches(id, "diverged");
  expect(calls).toBe(4);
});

describe("an await outside a step", () => {
  test("that ends while a wait is open stops the task, and the wait's branch never runs", async () => {
    const done = [];
    const step = (ctx, name) => ctx.step(name, () => void done.push(name));
    const ledger = await startHandlers({
      async timer(ctx) {
        const late = await Promise.race([ctx.waitFor("paid"), delay(1000, true)]);
        await step(ctx, late === true ? "refund" : "ship");
      },
      async request(ctx) {
        const paid = ctx.waitFor("paid");
        await delay(1000);
        await step(ctx, "save");
        await paid;
      },
      ends: (ctx) => Promise.race([ctx.waitFor("paid"), delay(1000, "too late")]),
      after: (ctx) => ctx.sleep("nap", 3000),
    });
    const ids = await Promise.all(["timer", "request", "ends"].map((tool) => ledger.submit(tool)));
    for (const id of ids) await ledger.signal(await ledger.reaches(id, "diverged"), "paid");
    await ledger.run("after");
    const rows = await Promise.all(ids.map(ledger.row));
    expect(rows.map(({ note }) => note)).toEqual([
      expect.stringMatching(/called "refund" while it was parked for "paid".*ctx\.sleep/),
      expect.stringContaining('called "save"'),
      expect.stringContaining("it returned while"),
    ]);
    expect(done).toEqual([]);
  });

  test("does no harm if the wait ends first, or has lost its race", async () => {
    const timer = gate();
    const ledger = await startHandlers({
      async first(ctx) {
        const winner = await Promise.race([ctx.waitFor("paid"), timer]);
        await ctx.step(winner, () => {});
        return ctx.waitFor("end");
      },
      async lost(ctx) {
        await Promise.race([ctx.waitFor("never"), ctx.sleep("soon", 1)]);
        await delay(600);
        return ctx.step("after", () => "went on");
      },
    });
    const id = await ledger.reaches(await ledger.submit("first"), PARKED);
    await ledger.signal(id, "paid", "ship");
    await expect.poll(async () => (await ledger.row(id)).statusMessage).toContain('"end"');
    timer.open("refund");
    expect(await ledger.text(await ledger.submit("lost"))).toBe("went on");
    expect(await ledger.row(id)).toMatchObject({ phase: PARKED });
  });

  test("that wins against a step wins in the replay too, however long it takes", async () => {
    const ledger = await startHandlers({
      async job(ctx) {
        const slow = ctx.step("slow", () => delay(1700, "the step"));
        const winner = await Promise.race([slow, delay(1400, "the timer")]);
        if (winner === "the timer") {
          await ctx.emit("Too slow");
          await ctx.step("fallback", () => {});
        }
        await slow;
        await ctx.sleep("nap", 1);
        return winner;
      },
    });
    expect(await ledger.text(await ledger.submit("job"))).toBe("the timer");
  });
});

describeOnPostgres("a diverged task", () => {
  test("goes to the worker whose code fits, and leaves no trace on those whose code does not", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const [old, next] = [changing(...OLD), changing("screen", ...OLD)];
    const first = await startHandlers({ order: old.order }, { databaseUrl, worker: false });
    const worker = await first.startWorker();
    const ids = await Promise.all([1, 2, 3].map(() => first.submit("order")));
    for (const id of ids) await first.reaches(id, PARKED);
    await worker.stop();

    for (const _ of [1, 2]) await startHandlers({ order: next.order }, { databaseUrl });
    for (const id of ids) await first.signal(id, "paid");
    for (const id of ids) await first.reaches(id, "diverged");
    await first.startWorker();
    for (const id of ids) {
      await first.text(id);
      expect((await first.events(id)).filter((event) => event === "diverged")).toHaveLength(1);
    }
    expect([old.done.length, next.done]).toEqual([6, []]);
  });

  test("that strayed goes on once its timer is a ctx.sleep", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const racing = (timer) => ({
      job: (ctx) => Promise.race([ctx.waitFor("paid"), timer(ctx)]).then(() => "late"),
    });
    const ledger = await startHandlers(
      racing(() => delay(700)),
      { databaseUrl },
    );
    const id = await ledger.reaches(await ledger.submit("job"), "diverged");
    await ledger.close();
    const mended = await startHandlers(
      racing((ctx) => ctx.sleep("late", 1)),
      { databaseUrl },
    );
    expect(await mended.text(id)).toBe("late");
  });

  test("whose arguments no longer pass is not failed", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const { order } = changing(...OLD);
    const old = await startHandlers({ order }, { databaseUrl });
    const id = await old.reaches(await old.submit("order"), PARKED);
    await old.close();
    const ledger = await startHandlers(
      { order: { input: { country: z.string() }, handler: order } },
      { databaseUrl },
    );
    await ledger.signal(id, "paid");
    await ledger.reaches(id, "diverged");
    expect((await ledger.row(id)).note).toContain("Invalid arguments for order: country");
    expect(await ledger.cancel(id)).toBe(true);
    expect((await ledger.list({ phase: "diverged" })).tasks).toEqual([]);
  });

  test.each(["goes on", "is cancelled"])(
    "does not meet its deadline, nor do those that wait for it, and then %s",
    async (end) => {
      const { url: databaseUrl, sql } = await freshDatabase();
      const { code, order } = changing(...OLD);
      const ledger = await startHandlers(
        {
          order,
          parent: (ctx) => ctx.map("orders", "order", [{}, {}], { concurrency: 1, settled: true }),
          late: { deadlineMs: 1000, handler: hang },
        },
        { databaseUrl },
      );
      const parent = await ledger.reaches(await ledger.submit("parent"), "waiting for children");
      const [{ id }] = await sql`select id from taskledger.tasks where parent_index = 0`;
      await ledger.reaches(id, PARKED);
      code.now = [];
      await ledger.signal(id, "paid");
      const said = async () => String((await ledger.get(parent)).statusMessage);
      await expect.poll(said).toContain(`Its child task ${id} has diverged`);

      // As if it had diverged eight days ago.
      await sql.begin((tx) => [
        tx`update taskledger.tasks set deadline_at = deadline_at - interval '8 days'`,
        tx`update taskledger.divergences set since = since - interval '8 days',
        deadlines = array(select unnest(deadlines) - interval '8 days')`,
      ]);
      expect((await ledger.run("late")).statusMessage).toContain("deadline");
      code.now = end === "goes on" ? [...OLD, (ctx) => ctx.waitFor("end")] : ["other", "paid"];
      if (end === "is cancelled") await ledger.cancel(id);
      await expect.poll(said).not.toContain("diverged");
      expect(
        await sql`select from taskledger.tasks
        where finished_at is null and deadline_at > now() + interval '6 days'`,
      ).toHaveLength(end === "goes on" ? 3 : 2);
    },
  );

  test("is tried without running the code that follows its last step", async () => {
    let sent = 0;
    const send = () => sent++;
    const breakCode = () => {
      code.now = [];
      fail("Not yet");
    };
    const { ledger, id, code } = await deployed(OLD, [...OLD, breakCode]);
    await ledger.reaches(id, "diverged");
    code.now = [...OLD, send];
    await ledger.text(id);
    expect(sent).toBe(1);
  });

  test("is found beforehand by `check`, which writes nothing, and proceeds from SQL, the CLI or the API", async () => {
    const { url, sql } = await freshDatabase();
    const { code, done, order } = changing(...OLD);
    const ledger = await startHandlers(
      { order, other: (ctx) => ctx.waitFor("x") },
      { databaseUrl: url, seal: false },
    );
    const ids = await Promise.all([1, 2, 3, 4].map(() => ledger.submit("order")));
    for (const id of [...ids, await ledger.submit("other")]) await ledger.reaches(id, PARKED);
    const check = (first) => {
      const source = `import { defineTask } from "taskledger";
        export default defineTask({ name: "order", async handler(_, ctx) {
          ctx.log.info("A line");
          await ctx.emit("Some text");
          ${first} await ctx.step("screen", () => process.exit(9));
          await ctx.step("charge", () => process.exit(9));
          await ctx.waitFor("paid");
        } });`;
      return cli(["check", tempFolder({ "order.mjs": source })], { env: { DATABASE_URL: url } });
    };
    const rows =
      () => sql`select xmin::text from taskledger.tasks union all select xmin::text from taskledger.tools
      union all select name from taskledger.task_steps union all select name from taskledger.task_files
      union all select message from taskledger.task_logs`;
    const before = await rows();
    const [bare, guarded] = await Promise.all([
      check(""),
      check('if (await ctx.patched("fraud"))'),
    ]);
    expect(bare.code).toBe(1);
    expect(bare.stdout.match(/^\S+/gm).sort()).toEqual(ids.toSorted());
    expect(guarded).toMatchObject({ code: 0, stdout: "" });
    expect(guarded.stderr).toMatch(/Not checked: 1 task of other.*\nReplayed 4 tasks\. None/);
    expect(await rows()).toEqual(before);

    code.now = ["screen", ...OLD];
    for (const id of ids) await ledger.signal(id, "paid");
    for (const id of ids) await ledger.reaches(id, "diverged");
    const run = async (...args) => (await cli([...args, "--url", ledger.url])).stdout;
    const [listed, shown] = await Promise.all([run("ls"), run("show", ids[0])]);
    expect(listed).toMatch(/diverged .*"charge"/);
    expect(shown).toMatch(/working \(diverged\)\nNote .*"screen" instead/);

    expect(await sql`select taskledger.proceed(${ids[0]})`).toEqual([{ proceed: true }]);
    expect(await run("proceed", ids[1])).toContain("goes on");
    const proceed = () => fetch(`${ledger.url}/api/tasks/${ids[2]}/proceed`, { method: "POST" });
    expect([(await proceed()).status, (await proceed()).status]).toEqual([200, 409]);
    expect(await run("proceed", "--tool", "order", "--yes")).toContain("1 task.");
    for (const id of ids) await ledger.text(id);
    expect(done).toHaveLength(12);
  });
});
