import { defineTask, z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase, untilBlocked } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";
import { bearer, wire2025, wire2026 } from "../support/wire.js";

const verifyToken = (owner) => ({ owner });

test("a body of 4 MiB is taken and one byte more is not, with or without a declared length", async () => {
  const { url } = await startLedger({ tools: TOOLS, worker: false });
  const { headers, body } = wire2025(url).frame("tools/call", { name: "echo", task: {} });
  for (const send of [(text) => text, (text) => new Blob([text]).stream()]) {
    const post = (size) =>
      fetch(`${url}/mcp`, {
        method: "POST",
        headers,
        body: send(body.padEnd(size)),
        duplex: "half",
      });
    expect((await (await post(4 * 2 ** 20)).json()).result.task.status).toBe("working");
    const over = await post(4 * 2 ** 20 + 1);
    expect([over.status, (await over.json()).error.message]).toEqual([
      413,
      expect.stringContaining("4194304"),
    ]);
  }
});

test("JSON may be nested 64 levels deep", async () => {
  const { url } = await startLedger({ tools: TOOLS, worker: false });
  const nest = (levels) => (levels === 1 ? {} : { a: nest(levels - 1) });
  // The request and its params are two of the levels.
  const call = (levels) =>
    wire2025(url).request("tools/call", { name: "hold", task: {}, arguments: nest(levels - 2) });
  expect((await call(64)).result).toBeDefined();
  expect((await call(65)).error.message).toContain("64 levels");
});

test("a result may have 16 MiB, and a status message is cut to 1,000 characters", async () => {
  const wrapping = JSON.stringify({ content: [{ type: "text", text: "" }] }).length;
  const big = defineTask({
    name: "big",
    input: { bytes: z.number() },
    handler: ({ bytes }) => "x".repeat(bytes - wrapping),
  });
  const ledger = await startLedger({ tools: [big, ...TOOLS] });
  const run = async (tool, args) => ledger.wait(await ledger.submit(tool, args));
  expect((await run("big", { bytes: 16 * 2 ** 20 })).status).toBe("completed");
  expect(await run("big", { bytes: 16 * 2 ** 20 + 1 })).toMatchObject({
    status: "failed",
    attempt: 1,
    statusMessage: expect.stringContaining("over the limit of 16777216"),
  });
  expect((await run("throwing", { why: "x".repeat(1000) })).statusMessage).toBe("x".repeat(1000));
  expect((await run("throwing", { why: "x".repeat(1001) })).statusMessage).toBe(
    `${"x".repeat(999)}…`,
  );
});

test("an owner's unfinished tasks stop at the limit, running ones included, and others' do not", async () => {
  const stuck = defineTask({ name: "stuck", concurrency: 2, handler: () => new Promise(() => {}) });
  const ledger = await startLedger({ tools: [stuck], verifyToken, maxUnfinishedTasks: 40 });
  const start = (owner) =>
    wire2026(ledger.url, bearer(owner)).request("tools/call", { name: "stuck" });
  const replies = await Promise.all(Array.from({ length: 45 }, () => start("ann")));
  expect(replies.filter(({ result }) => result)).toHaveLength(40);
  await expect
    .poll(async () => (await ledger.list()).tasks.filter((task) => task.worker))
    .toHaveLength(2);
  expect((await start("ann")).error.message).toContain("limit of 40 unfinished tasks");
  expect((await start("bob")).result).toBeDefined();

  await ledger.cancel(replies.find(({ result }) => result).result.taskId);
  expect((await start("ann")).result).toBeDefined();
});

describeOnPostgres("the limit of unfinished tasks", () => {
  async function setUp(maxUnfinishedTasks) {
    const { url: databaseUrl, sql } = await freshDatabase();
    const tools = [
      defineTask({ name: "plain", handler() {} }),
      defineTask({ name: "same", unique: true, handler() {} }),
    ];
    const options = { databaseUrl, tools, worker: false, maxUnfinishedTasks };
    const ledger = await startLedger(options);
    const start = (name, { url } = ledger) => wire2026(url).request("tools/call", { name });
    const stored = async () =>
      (await sql`select from taskledger.tasks where finished_at is null`).length;
    return { sql, options, ledger, start, stored };
  }

  test("counts a start that is slow to be stored, and holds up no start that has room", async () => {
    const { sql, ledger, start, stored } = await setUp(16);
    const session = await sql.reserve();
    await session`begin`;
    await session`select taskledger.submit('same')`;
    const slow = start("same");
    await untilBlocked(sql, "transactionid");

    const replies = [];
    const others = Array.from({ length: 20 }, async () => replies.push(await start("plain")));
    await expect.poll(() => replies.length).toBeGreaterThanOrEqual(15);
    await ledger.cancel(replies[0].result.taskId);
    await expect.poll(() => replies.length).toBeGreaterThanOrEqual(16);
    await session`rollback`;
    session.release();
    expect((await slow).result).toBeDefined();
    await Promise.all(others);
    expect(replies.slice(16).map(({ error }) => error?.message)).toEqual(
      Array(4).fill(expect.stringContaining("limit of 16 unfinished tasks")),
    );
    expect(await stored()).toBe(16);
  });

  test("is passed by at most a sixteenth for a second replica, however slow the writes", async () => {
    const { sql, options, ledger, start, stored } = await setUp(160);
    const replicas = [ledger, await startLedger(options)];
    // Only batches are slow, since the last starts go one by one under a lock.
    await sql.unsafe(`
      create function slow() returns trigger language plpgsql
      as 'begin perform pg_sleep(0.15) from batch having count(*) > 1; return null; end';
      create trigger slow after insert on taskledger.tasks referencing new table as batch
      for each statement execute function slow()`);
    await Promise.all(Array.from({ length: 280 }, (_, n) => start("plain", replicas[n % 2])));
    await expect
      .poll(async () => (await start("plain")).error?.message)
      .toContain("limit of 160 unfinished tasks");
    expect(await stored()).toBeLessThanOrEqual(170);
  });

  test("is reached exactly by starts that keep overlapping", async () => {
    const { start, stored } = await setUp(100);
    const callers = Array.from({ length: 12 }, async () => {
      let reply = await start("plain");
      while (reply.result) reply = await start("plain");
      return reply.error.message;
    });
    for (const message of await Promise.all(callers))
      expect(message).toContain("limit of 100 unfinished tasks");
    expect(await stored()).toBe(100);
  });
});

test("an owner's open streams stop at the limit, and a closed one makes room", async () => {
  const ledger = await startLedger({ tools: TOOLS, verifyToken, maxOpenStreams: 2 });
  const leave = new AbortController();
  async function open(owner, signal) {
    const taskId = await ledger.submit("hold", {}, { owner });
    const response = await wire2025(ledger.url, bearer(owner)).send(
      "tasks/result",
      { taskId },
      { signal },
    );
    return (
      response.headers.get("content-type").includes("stream") ||
      (await response.json()).error.message
    );
  }
  expect([await open("ann"), await open("ann", leave.signal), await open("bob")]).toEqual([
    true,
    true,
    true,
  ]);
  expect(await open("ann")).toContain("limit of 2 open streams");
  leave.abort();
  await expect.poll(() => open("ann")).toBe(true);
});

describeOnPostgres("idempotent starts", () => {
  test("50 racing requests on two replicas and both wires make one task", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const options = { databaseUrl, tools: TOOLS, verifyToken };
    const replicas = [await startLedger(options), await startLedger(options)];
    const byHeader = (url, owner, say) =>
      wire2026(url, { ...bearer(owner), "idempotency-key": "k" }).request("tools/call", {
        name: "echo",
        arguments: { say },
      });
    const byMeta = (url, owner, say) =>
      wire2025(url, bearer(owner)).request("tools/call", {
        name: "echo",
        arguments: { say },
        task: {},
        _meta: { "taskledger/idempotencyKey": "k" },
      });

    const replies = await Promise.all(
      Array.from({ length: 50 }, (_, n) =>
        (n % 3 ? byHeader : byMeta)(replicas[n % 2].url, "ann", "once"),
      ),
    );
    const ids = new Set(replies.map(({ result }) => (result.task ?? result).taskId));
    expect((await replicas[0].list()).tasks.map(({ id }) => id)).toEqual([...ids]);
    expect(ids.size).toBe(1);

    expect((await byHeader(replicas[0].url, "ann", "twice")).error.message).toContain(
      "other arguments",
    );
    expect(ids).not.toContain((await byHeader(replicas[0].url, "bob", "once")).result.taskId);
  });
});
