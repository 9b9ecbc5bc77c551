import { NonRetryableError } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, startHandlers } from "../support/handlers.js";
import { startLedger } from "../support/ledger.js";
import { cli } from "../support/processes.js";
import { TOOLS } from "../support/tools.js";

async function post(ledger, action, body) {
  const response = await fetch(`${ledger.url}/api/tasks/${action}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  return response.json();
}

const refuse = () => fail(new NonRetryableError("No"));

describe.each(BACKENDS)("on %s", (backend) => {
  test("a bulk resume takes failures and error results, and says what it leaves out", async () => {
    const ways = {
      fine: () => "Fine",
      fails: refuse,
      errs: () => ({ content: [], isError: true }),
      waits: (ctx) => ctx.waitFor("never"),
      calls: (ctx) => ctx.call("child", "job", { way: "fails" }),
      undoes: (ctx) => ctx.step("charge", refuse, { undo: () => {} }),
      refunds: (ctx) => ctx.step("ship", refuse).finally(() => ctx.step("refund", () => {})),
    };
    const ledger = await startHandlers({ job: (ctx, { way }) => ways[way](ctx) }, { backend });
    const [stopped] = await Promise.all([1, 2].map(() => ledger.submit("job", { way: "waits" })));
    await ledger.cancel(stopped);
    for (const way of ["fine", "fails", "errs", "calls", "undoes", "refunds"])
      await ledger.run("job", { way });
    await expect.poll(async () => (await ledger.list({ status: "working" })).tasks).toHaveLength(1);

    const request = { filter: { tool: "job" }, resume: true };
    const { selection, ...counted } = await post(ledger, "retry", { ...request, dryRun: true });
    // The second success is the undo.
    const leftOut = { succeeded: 2, cancelled: 1, unfinished: 1, undone: 1, notResumable: 1 };
    expect(counted).toMatchObject({ count: 3, byStatus: { failed: 2, "error result": 1 } });
    expect(counted.leftOut).toEqual({ ...leftOut, withParent: 1 });
    expect(await post(ledger, "retry", { ...request, selection })).toMatchObject({ count: 3 });

    const named = (status) => post(ledger, "retry", { filter: { status }, dryRun: true });
    expect(await named("cancelled")).toMatchObject({ count: 1 });
    expect((await named("completed")).byStatus.completed).toBe(1);
    for (const other of [{ resume: false }, { filter: { owner: "local" } }]) {
      const { error } = await post(ledger, "retry", { ...request, selection, ...other });
      expect(error.message).toContain("another action or filter");
    }
  });
});

test("a refusal stops no other task, and a child is not run beside its parent's retry", async () => {
  let broken = true;
  const ledger = await startHandlers({
    sync: { unique: true, handler: (ctx) => (broken ? refuse() : ctx.waitFor("never")) },
    part: refuse,
    whole: (ctx) => (broken ? ctx.call("part", "part") : ctx.waitFor("never")),
  });
  const ids = [];
  for (const n of [1, 1, 2]) ids.push((await ledger.run("sync", { n })).id);
  const whole = await ledger.run("whole");
  broken = false;
  expect(await post(ledger, "retry", { filter: { tool: "sync" } })).toMatchObject({
    count: 2,
    skipped: { equalTask: 1 },
    refused: [ids[1]],
  });

  const filter = { tool: "part" };
  const { count, selection } = await post(ledger, "retry", { filter, dryRun: true });
  await ledger.retry(whole.id);
  expect([count, await post(ledger, "retry", { filter, selection })]).toMatchObject([
    1,
    { count: 0, skipped: { parentRetried: 1 } },
  ]);
});

test("a failed undo is counted apart, since a retry does not start it over", async () => {
  const ledger = await startHandlers({
    job: (ctx) => ctx.step("charge", refuse, { undo: refuse }),
  });
  await ledger.run("job");
  const count = () => post(ledger, "retry", { filter: { tool: "job" }, dryRun: true });
  await expect.poll(async () => (await count()).byStatus).toEqual({ failed: 1, "failed undo": 1 });
});

describeOnPostgres("a selection", () => {
  async function setUp() {
    const { url, sql } = await freshDatabase();
    const start = (more) =>
      startLedger({ databaseUrl: url, tools: TOOLS, worker: false, seal: false, ...more });
    return { url, sql, start, ledger: await start() };
  }

  test("holds just the tasks that were counted, and changes those that still match", async () => {
    const { ledger, sql, start, url } = await setUp();
    const [stays, leaves, comes] = await Promise.all(
      ["ann", "ann", "bob"].map((owner) => ledger.submit("unserved", {}, { owner })),
    );
    const filter = { owner: "ann" };
    const { count, selection } = await sql.begin(async (late) => {
      await late`select taskledger.submit('unserved', '{}', 'ann')`;
      return post(ledger, "cancel", { filter, dryRun: true });
    });
    await sql`
      update taskledger.tasks set owner = case owner when 'ann' then 'bob' else 'ann' end
      where id in (${leaves}, ${comes})`;

    const other = await start({ worker: true });
    expect([count, await post(other, "cancel", { filter, selection })]).toMatchObject([
      2,
      { count: 1, skipped: { noLongerMatches: 1 } },
    ]);
    expect((await ledger.list({ status: "cancelled" })).tasks).toMatchObject([{ id: stays }]);

    const bobs = { filter: { owner: "bob" } };
    const pending = await post(ledger, "cancel", { ...bobs, dryRun: true });
    await cli(["erase", "--owner", "bob", "--yes"], { env: { DATABASE_URL: url } });
    const stored = await sql`select * from taskledger.selections, taskledger.selection_batches`;
    expect(JSON.stringify(stored)).not.toMatch(new RegExp(`"bob"|${leaves}`));
    expect(await post(ledger, "cancel", { ...bobs, selection: pending.selection })).toMatchObject({
      skipped: { noLongerMatches: 1 },
    });

    await sql`update taskledger.selections set expires_at = now()`;
    expect((await post(ledger, "cancel", { filter, selection })).error.kind).toBe("not_found");
    await expect.poll(() => sql`select from taskledger.selection_batches`).toHaveLength(0);
  });

  test("goes on after it was cut off, and every call tells the whole count", async () => {
    const { ledger, sql, start } = await setUp();
    await sql`select taskledger.fail(taskledger.submit('echo'), 'No') from generate_series(1, 350)`;
    const request = { filter: { status: "failed" }, resume: true };
    const { selection } = await post(ledger, "retry", { ...request, dryRun: true });
    const send = (replica) => post(replica, "retry", { ...request, selection });
    const retries = async () =>
      (
        await sql`select count(retry_of)::int, count(distinct retry_of)::int from taskledger.tasks`.values()
      )[0];

    await sql`create function cut_off() returns trigger language plpgsql as $$
      begin perform pg_terminate_backend(pg_backend_pid()); return new; end $$`;
    await sql`create trigger cut_off after update on taskledger.selection_batches
      for each row when (new.number = 1) execute function cut_off()`;
    const doomed = await start({ logLevel: "silent" });
    expect((await send(doomed)).error.kind).toBe("unavailable");
    expect(await retries()).toEqual([100, 100]);
    await sql`drop function cut_off cascade`;

    const answers = await Promise.all([ledger, doomed, ledger].map(send));
    expect(answers).toMatchObject([{ count: 350 }, { count: 350 }, { count: 350 }]);
    expect(await send(ledger)).toMatchObject({ count: 350, byOtherCalls: 350, skipped: {} });
    expect(await retries()).toEqual([350, 350]);
  });
});

test("the CLI says what a cancel takes along, and ls shows error results and why tasks matched", async () => {
  const ledger = await startHandlers({
    leaf: (ctx) => ctx.waitFor("never"),
    pair: (ctx) => ctx.map("parts", "leaf", [{}, {}]),
    errs: () => ({ content: [], isError: true }),
  });
  const run = (args, input) => cli(args, { env: { TASKLEDGER_URL: ledger.url }, input });
  await ledger.reaches(await ledger.submit("pair"), "waiting for children");
  await ledger.run("errs", { order: 10467 });
  const leaves = await run(["cancel", "--tool", "leaf", "--dry-run"]);
  expect(leaves.stdout).toContain("A parent waits for 2 of them");
  const [cancelled, listed] = await Promise.all([
    run(["cancel", "--owner", "local"], "yes\n"),
    run(["ls", "--search", "10467"]),
  ]);
  expect(cancelled).toMatchObject({
    stderr: expect.stringMatching(/also cancels 2 unfinished child tasks.*Cancel 1 task\?/s),
    stdout: "Cancelled 1 task.\n",
  });
  expect(listed.stdout).toMatch(/ error result .* arguments\.order: 10467 /);
});
