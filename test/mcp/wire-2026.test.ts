import { defineTask, z } from "taskledger";
import { expect, test } from "vitest";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";
import { gather, wire2025, wire2026 } from "../support/wire.js";

const UNKNOWN = "01900000-0000-7000-8000-000000000000";

async function setUp(tools = TOOLS) {
  const ledger = await startLedger({ tools });
  const wire = wire2026(ledger.url);
  const start = async (name) => (await wire.request("tools/call", { name })).result.taskId;
  return { ledger, wire, start };
}

test("an error result completes a task, and a throw fails it with an error", async () => {
  const { ledger, wire, start } = await setUp();
  const [erred, thrown] = [await start("erring"), await start("throwing")];
  await Promise.all([ledger.wait(erred), ledger.wait(thrown)]);
  expect((await wire.request("tasks/get", { taskId: erred })).result).toMatchObject({
    status: "completed",
    result: { isError: true, resultType: "complete" },
  });
  expect((await wire.request("tasks/get", { taskId: thrown })).result).toMatchObject({
    status: "failed",
    error: { code: -32603, message: "The disk is full" },
  });
  expect((await wire.request("tasks/cancel", { taskId: thrown })).result).toBeDefined();
  expect((await wire2025(ledger.url).request("tasks/get", { taskId: erred })).result.status).toBe(
    "failed",
  );
});

test("without the extension, a required tool and every task method give -32021", async () => {
  const { ledger, start } = await setUp();
  const plain = wire2026(ledger.url, {}, {});
  const taskId = await start("hold");
  for (const [method, params] of [
    ["tools/call", { name: "whoami" }],
    ["tasks/get", { taskId }],
    ["tasks/cancel", { taskId }],
    ["tasks/update", { taskId, inputResponses: {} }],
    ["subscriptions/listen", { notifications: { taskIds: [taskId] } }],
  ]) {
    expect((await plain.request(method, params)).error.code).toBe(-32021);
  }
});

test("listen acknowledges first, starts from the present, and pushes nothing but tasks", async () => {
  const { ledger, wire, start } = await setUp();
  const [asking, done] = [await start("ask"), await start("echo")];
  await reaches(ledger, asking, { status: "input_required" });
  await ledger.wait(done);

  const notifications = { taskIds: [asking, done, UNKNOWN] };
  const stream = gather(await wire.send("subscriptions/listen", { notifications }));
  const pushed = () => stream.of("notifications/tasks").map(({ params }) => params);
  await expect.poll(pushed).toMatchObject([
    { taskId: asking, inputRequests: { colour: { method: "elicitation/create" } } },
    { taskId: done, status: "completed", result: { content: [{ text: "hello" }] } },
  ]);

  const inputResponses = { colour: { action: "accept", content: { colour: "teal" } } };
  await wire.request("tasks/update", { taskId: asking, inputResponses });
  await stream.ended;
  expect(pushed().at(-1)).toMatchObject({
    taskId: asking,
    result: { content: [{ text: "teal" }] },
  });

  const [first, ...rest] = stream.messages;
  const response = rest.pop();
  expect(first).toMatchObject({
    method: "notifications/subscriptions/acknowledged",
    params: { notifications: { taskIds: [asking, done] } },
  });
  for (const { method, params } of rest) {
    expect(method).toBe("notifications/tasks");
    expect(params._meta["io.modelcontextprotocol/subscriptionId"]).toBe(response.id);
  }
});

test("a question asked before the task is made reaches the handler, which asks other clients later", async () => {
  const question = { message: "Who?", schema: z.object({ who: z.string() }) };
  const greet = defineTask({
    name: "greet",
    askFirst: () => ({ who: question }),
    handler: async (_, ctx) => `Hello ${(await ctx.elicit("who", question)).content.who}`,
  });
  const { ledger, wire } = await setUp([greet]);
  const { result: round } = await wire.request("tools/call", { name: "greet" });
  expect(round.resultType).toBe("input_required");
  expect((await ledger.list()).tasks).toEqual([]);

  const { result } = await wire.request("tools/call", {
    name: "greet",
    requestState: round.requestState,
    inputResponses: { who: { action: "accept", content: { who: "world" } } },
  });
  expect((await ledger.wait(result.taskId)).result.content[0].text).toBe("Hello world");

  const older = await wire2025(ledger.url).request("tools/call", { name: "greet", task: {} });
  await reaches(ledger, older.result.task.taskId, { status: "input_required" });
});
