import { defineTask } from "taskledger";
import { expect, test } from "vitest";
import { sdkClient } from "../support/clients.js";
import { gate, reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";
import { gather, session2025, wire2025 } from "../support/wire.js";

const RELATED = "io.modelcontextprotocol/related-task";
const UNKNOWN = "01900000-0000-7000-8000-000000000000";

async function setUp(options) {
  const ledger = await startLedger({ tools: TOOLS, ...options });
  const wire = wire2025(ledger.url);
  const start = async (name, task = {}) =>
    (await wire.request("tools/call", { name, task })).result.task.taskId;
  return { ledger, wire, start };
}

test("the server declares tasks, and each tool says whether it takes them", async () => {
  const { ledger, wire } = await setUp();
  const client = await sdkClient(ledger.url);
  expect(client.getServerCapabilities().tasks).toEqual({
    list: {},
    cancel: {},
    requests: { tools: { call: {} } },
  });
  const { tools } = await client.listTools();
  expect(Object.fromEntries(tools.map((t) => [t.name, t.execution.taskSupport]))).toMatchObject({
    echo: "optional",
    whoami: "required",
    inline: "forbidden",
  });
  expect((await wire.request("tools/call", { name: "whoami" })).error.code).toBe(-32601);
  expect((await wire.request("tools/call", { name: "inline", task: {} })).error.code).toBe(-32601);
});

test("a task starts working, with its times and the TTL that was granted", async () => {
  const { wire } = await setUp();
  for (const [ttl, granted] of [
    [undefined, 86_400_000],
    [60_000, 60_000],
    [1, 1000],
    [1e15, 24 * 86_400_000],
  ]) {
    const { result } = await wire.request("tools/call", { name: "hold", task: { ttl } });
    expect(result.task).toMatchObject({ status: "working", ttl: granted, pollInterval: 1000 });
    expect(new Date(result.task.createdAt).toISOString()).toBe(result.task.lastUpdatedAt);
    expect(result._meta[RELATED]).toEqual({ taskId: result.task.taskId });
  }
});

test("bad arguments give the validation message and queue nothing", async () => {
  const { ledger, wire } = await setUp();
  const { error } = await wire.request("tools/call", {
    name: "echo",
    arguments: { say: 1 },
    task: {},
  });
  expect(error).toEqual({ code: -32602, message: expect.stringMatching(/say: .*expected string/) });
  expect((await ledger.list()).tasks).toEqual([]);
});

test("tasks/result blocks until the end, and then gives exactly the result", async () => {
  const { ledger, wire, start } = await setUp();
  const taskId = await reaches(ledger, await start("hold"), { phase: "waiting for a signal" });
  const other = { [RELATED]: { taskId: UNKNOWN } };
  const waiting = gather(await wire.send("tasks/result", { taskId, _meta: other }));
  expect((await wire.request("tasks/get", { taskId })).result.status).toBe("working");
  expect(waiting.messages).toEqual([]);

  await ledger.signal(taskId, "go", { content: [], structuredContent: { a: 1 }, _meta: { b: 2 } });
  await waiting.ended;
  expect(waiting.messages.at(-1).result).toEqual({
    content: [],
    structuredContent: { a: 1 },
    _meta: { b: 2, [RELATED]: { taskId } },
  });
});

test("a throw is a JSON-RPC error and an error result is itself; both fail with the cause", async () => {
  const { wire, start } = await setUp();
  const [thrown, erred] = [await start("throwing"), await start("erring")];
  expect((await wire.request("tasks/result", { taskId: thrown })).error).toEqual({
    code: -32603,
    message: "The disk is full",
  });
  expect((await wire.request("tasks/result", { taskId: erred })).result.isError).toBe(true);
  for (const [taskId, statusMessage] of [
    [thrown, "The disk is full"],
    [erred, "No such city"],
  ]) {
    const { result } = await wire.request("tasks/get", { taskId });
    expect(result).toMatchObject({ status: "failed", statusMessage });
  }
});

test("a cancel answers with the cancelled task, ends a blocked wait, and cannot be repeated", async () => {
  const { wire, start } = await setUp();
  const taskId = await start("hold");
  const waiting = gather(await wire.send("tasks/result", { taskId }));
  expect((await wire.request("tasks/cancel", { taskId })).result.status).toBe("cancelled");
  await waiting.ended;
  expect(waiting.messages.at(-1).error.message).toMatch(/cancelled/);
  expect((await wire.request("tasks/cancel", { taskId })).error.code).toBe(-32602);
});

test("unknown ids and cursors are invalid params, and every task that can be read is listed", async () => {
  const { wire, start } = await setUp({ worker: false });
  for (const method of ["tasks/get", "tasks/result", "tasks/cancel"]) {
    for (const taskId of [UNKNOWN, "", "'; --", "\0", 7])
      expect((await wire.request(method, { taskId })).error.code).toBe(-32602);
  }
  expect((await wire.request("tasks/list", { cursor: "nonsense" })).error.code).toBe(-32602);

  const ids = await Promise.all(Array.from({ length: 70 }, () => start("echo")));
  const { result: first } = await wire.request("tasks/list");
  const { result: second } = await wire.request("tasks/list", { cursor: first.nextCursor });
  expect([...first.tasks, ...second.tasks].map((task) => task.taskId).sort()).toEqual(ids.sort());
  expect(second.nextCursor).toBeUndefined();
});

test("the GET stream carries status and progress, each naming its task", async () => {
  const [halfway, finish] = [gate(), gate()];
  const stepping = defineTask({
    name: "stepping",
    async handler(_, ctx) {
      await halfway;
      await ctx.progress({ progress: 1, total: 2, message: "Halfway" });
      await finish;
    },
  });
  const ledger = await startLedger({ tools: [stepping] });
  const headers = await session2025(ledger.url);
  const stream = gather(await fetch(`${ledger.url}/mcp`, { headers }));
  const { result } = await wire2025(ledger.url, headers).request("tools/call", {
    name: "stepping",
    task: {},
    _meta: { progressToken: "p" },
  });
  const { taskId } = result.task;

  halfway.open();
  await expect
    .poll(() => stream.of("notifications/progress")[0]?.params)
    .toEqual({
      progressToken: "p",
      progress: 1,
      total: 2,
      message: "Halfway",
      _meta: { [RELATED]: { taskId } },
    });
  finish.open();
  await expect
    .poll(() => stream.of("notifications/tasks/status").at(-1)?.params)
    .toMatchObject({ taskId, status: "completed" });
});

test("a client that disconnects from tasks/result is let go, and its task goes on", async () => {
  const { ledger, wire, start } = await setUp();
  const metrics = async () => (await fetch(`${ledger.url}/metrics`)).text();
  const taskId = await start("hold");
  const leave = new AbortController();
  await wire.send("tasks/result", { taskId }, { signal: leave.signal });
  expect(await metrics()).toContain("taskledger_open_streams 1");
  leave.abort();
  await expect.poll(metrics).toContain("taskledger_open_streams 0");
  expect((await ledger.get(taskId)).status).toBe("working");
});
