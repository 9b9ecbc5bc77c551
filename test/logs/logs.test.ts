import { defineTask, RetryAfterError } from "taskledger";
import { expect, test, vi } from "vitest";
import { CLIENTS, GENERATIONS } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate, startLedger } from "../support/ledger.js";
import { cli, serve, storageEnv } from "../support/processes.js";

const quiet = { logLevel: "silent" };
const logsOf = async ({ url }, id) => (await (await fetch(`${url}/api/tasks/${id}`)).json()).logs;
const brief = (logs) => logs.map(({ attempt, step, message }) => [attempt, step, message]);

test("a line is kept once through waits and attempts, unless it is new or its step runs again", async () => {
  const ledger = await startHandlers(
    {
      async job(ctx) {
        ctx.log.debug("begun");
        await ctx.step("load", () => ctx.log.info("loading"));
        for (const _ of [1, 2]) ctx.log.info("twice");
        await ctx.sleep("nap", 20);
        await ctx.step("send", () => {
          ctx.log.warn("sending");
          if (ctx.attempt === 1) fail("no route");
        });
      },
      async clock(ctx) {
        ctx.log.info(`attempt ${ctx.attempt}`, { now: performance.now() });
        await ctx.sleep("nap", 20);
        if (ctx.attempt === 1) fail("once");
      },
    },
    quiet,
  );
  const [job, clock] = await Promise.all([ledger.run("job"), ledger.run("clock")]);
  expect(brief(await logsOf(ledger, job.id))).toEqual([
    [1, null, "begun"],
    [1, "load", "loading"],
    [1, null, "twice"],
    [1, null, "twice"],
    [1, "send", "sending"],
    [1, "send", 'The step "send" failed: no route'],
    [1, null, "The attempt failed: no route"],
    [2, "send", "sending"],
  ]);
  expect((await logsOf(ledger, clock.id)).map(({ message }) => message)).toEqual([
    "attempt 1",
    "The attempt failed: once",
    "attempt 2",
  ]);
});

test("past its limit a task counts each dropped line once, and still keeps its failures", async () => {
  const ledger = await startHandlers(
    {
      chatty: {
        retry: { maxAttempts: 1 },
        async handler(ctx) {
          for (const round of [1, 2, 3]) {
            for (let line = 0; line < 600; line++) ctx.log.info(`${round}.${line}`);
            await ctx.step(`step ${round}`, () => ctx.log.info("inside"));
            await ctx.sleep(`nap ${round}`, 20);
          }
          fail("at last");
        },
      },
    },
    quiet,
  );
  const logs = await logsOf(ledger, (await ledger.run("chatty")).id);
  expect(logs.slice(999)).toMatchObject([
    { message: "2.398" },
    { level: "warn", message: expect.stringContaining("803 lines were dropped") },
    { message: "The attempt failed: at last" },
  ]);
});

test("whatever is logged becomes a line, and an error brings no field of its own", async () => {
  const loop = { name: "loop" };
  const error = Object.assign(new Error("refused"), { toJSON: () => ({ token: "s3cret" }) });
  const ledger = await startHandlers(
    {
      odd({ log: { info } }) {
        info("nul \0 and half \ud83d", { text: "\0\ud83d", big: 5n });
        info("circle", Object.assign(loop, { self: loop, twice: [Math, Math] }));
        info("error", { error });
        info("getter", Object.defineProperty({}, "x", { get: () => fail("no"), enumerable: true }));
        info({ backwards: true }, "as pino has it");
        info("x".repeat(1e6), { text: "y".repeat(1e6) });
      },
    },
    quiet,
  );
  const logs = await logsOf(ledger, (await ledger.run("odd")).id);
  expect(logs).toMatchObject([
    { message: "nul \ufffd and half \ufffd", fields: { text: "\0\ud83d", big: "5" } },
    { fields: { self: "[circular]", twice: [{}, {}] } },
    { fields: { error: expect.stringMatching(/^Error: refused\n {4}at /) } },
    { fields: { unreadable: "no" } },
    { message: '{"backwards":true}', fields: { value: "as pino has it" } },
    { fields: { truncated: expect.stringContaining("yyy") } },
  ]);
  expect(JSON.stringify(logs)).not.toContain("s3cret");
  expect(JSON.stringify(logs).length).toBeLessThan(20_000);
});

test("lines show while a task runs and after its cancel, and a race's loser is no failure", async () => {
  const later = vi.fn().mockRejectedValueOnce(new RetryAfterError(1));
  const aborted = (signal) => new Promise((_, reject) => signal.addEventListener("abort", reject));
  const ledger = await startHandlers(
    {
      async live(ctx) {
        await ctx.step("later", later);
        const slow = ctx.step("slow", ({ signal }) => aborted(signal));
        await ctx.race({ slow, soon: ctx.sleep("soon", 50) });
        ctx.log.info("running");
        ctx.signal.addEventListener("abort", () => ctx.log.info("cleaning up"));
        await hang();
      },
    },
    quiet,
  );
  const id = await ledger.submit("live");
  const messages = async () => (await logsOf(ledger, id)).map(({ message }) => message);
  await expect.poll(messages).toEqual(["running"]);
  await ledger.cancel(id);
  await expect.poll(messages).toEqual(["running", "cleaning up"]);
});

test.each(GENERATIONS)("operators get the stacks of causes, and a %s client none", async (wire) => {
  const connect = () => new Error("ECONNREFUSED");
  const broken = defineTask({
    name: "broken",
    retry: { maxAttempts: 1 },
    handler: (_, ctx) => ctx.step("call", () => fail(new Error("no", { cause: connect() }))),
  });
  const ledger = await startLedger({ tools: [broken], ...quiet });
  const client = await CLIENTS[wire](ledger.url);
  const id = await client.start("broken");
  await ledger.wait(id);
  const stack = expect.stringMatching(/Caused by: Error: ECONNREFUSED\n {4}at connect /);
  expect(await logsOf(ledger, id)).toMatchObject([
    { level: "error", step: "call", stack },
    { level: "error", step: null, stack },
  ]);
  const told = await client.result(id).catch((error) => [error.message, error.data]);
  expect(JSON.stringify([told, await ledger.get(id)])).not.toMatch(/logs\.test|ECONNREFUSED/);
});

test("the process's log has each line once, and show prints lines and stacks as text", async () => {
  const folder = tempFolder({
    "job.ts": `import { defineTask } from "taskledger";
      export default defineTask({ name: "job", retry: { maxAttempts: 1 }, async handler(_, ctx) {
        ctx.log.info("hello \\u001b[2J", { n: 1 });
        await ctx.sleep("nap", 20);
        throw new Error("broken");
      } });`,
  });
  const server = await serve(folder, { ...(await storageEnv()), TASKLEDGER_LOG_LEVEL: "info" });
  const id = await (await CLIENTS[GENERATIONS[0]](server.url)).start("job");
  await expect.poll(() => server.stderr).toContain("task failed");
  const lines = server.stderr.split("\n").filter((line) => line.includes("hello"));
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { level: "info", taskId: id, tool: "job", attempt: 1, fields: { n: 1 } },
  ]);
  const { stdout } = await cli(["show", id, "--url", server.url]);
  expect(stdout).toMatch(/info +hello \ufffd\[2J \{"n":1\} {2}\(attempt 1\)/);
  expect(stdout).toMatch(/Error: broken\n +at .*job\.ts:5/);
});

describeOnPostgres("lines", () => {
  test("are written in batches, and one task's locked row holds up only its own", async () => {
    const { url, sql } = await freshDatabase();
    const go = gate();
    async function job(ctx) {
      await go;
      for (let line = 0; line < 200; line++) ctx.log.info(`line ${line}`);
    }
    const ledger = await startHandlers({ job }, { databaseUrl: url, ...quiet });
    const [locked, free] = await Promise.all([ledger.submit("job"), ledger.submit("job")]);
    await Promise.all([locked, free].map((id) => ledger.reaches(id, "running")));
    await sql.begin(async (tx) => {
      await tx`select from taskledger.tasks where id = ${locked} for update`;
      go.open();
      await ledger.wait(free);
    });
    await ledger.wait(locked);
    expect(
      await sql`select count(*)::int as lines, count(distinct xmin::text)::int as writes
        from taskledger.task_logs`,
    ).toEqual([{ lines: 400, writes: 2 }]);
  });
});
