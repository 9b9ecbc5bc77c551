import { defineTask, json, z } from "taskledger";
import { expect, test } from "vitest";
import { sdkClient } from "../support/clients.js";
import { gate, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

async function setUp(options) {
  const ledger = await startLedger({ tools: TOOLS, ...options });
  const client = await sdkClient(ledger.url);
  const names = (await client.listTools()).tools.map(({ name }) => name);
  const call = (name, args, more) => client.callTool({ name, arguments: args }, undefined, more);
  return { ledger, names, call };
}

test("a plain call makes a durable task, and gives its result or its failure", async () => {
  const { ledger, call } = await setUp();
  expect(await call("echo", { say: "hi" })).toEqual({ content: [{ type: "text", text: "hi" }] });
  expect(await call("throwing")).toMatchObject({
    isError: true,
    content: [{ text: "The disk is full" }],
  });
  expect((await ledger.list()).tasks.map(({ status }) => status)).toEqual(["failed", "completed"]);
});

test("a slow call gives a receipt, and the built-in tools finish the story", async () => {
  const { ledger, call } = await setUp({ callWait: 200 });
  const receipt = await call("hold");
  const { taskId } = receipt.structuredContent;
  expect(receipt.content[0].text).toContain(`Call task_wait with {"taskId": "${taskId}"}`);
  expect((await call("task_wait", { taskId })).structuredContent.status).toBe("working");
  expect((await call("task_list")).structuredContent.tasks).toMatchObject([
    { taskId, tool: "hold" },
  ]);

  await ledger.signal(taskId, "go", "done");
  await expect
    .poll(() => call("task_wait", { taskId }))
    .toEqual({ content: [{ type: "text", text: "done" }] });
  expect((await call("task_cancel", { taskId })).content[0].text).toContain("already finished");

  const second = (await call("hold")).structuredContent.taskId;
  await call("task_cancel", { taskId: second });
  expect((await ledger.get(second)).status).toBe("cancelled");
});

test("a question ends the wait at once, with a receipt that sends the model to a person", async () => {
  const { names, call } = await setUp({ callWait: "10m" });
  expect((await call("ask")).content[0].text).toMatch(/Which colour\?.*answer from a person/s);
  expect(names.filter((name) => name.startsWith("task_"))).toEqual([
    "task_wait",
    "task_list",
    "task_cancel",
  ]);
});

test("a receipt does not break a client that validates the tool's output", async () => {
  const typed = defineTask({
    name: "typed",
    taskSupport: "optional",
    output: { sum: z.number() },
    handler: async (_, ctx) => json({ sum: await ctx.waitFor("go") }),
  });
  const { call } = await setUp({ tools: [typed], callWait: 0 });
  expect((await call("typed")).content[0].text).toContain("task_wait");
});

test("with the built-in tools off, a plain call reports progress and waits to the end", async () => {
  const seen = gate();
  const slow = defineTask({
    name: "slow",
    taskSupport: "optional",
    async handler(_, ctx) {
      await ctx.progress({ progress: 1, total: 2 });
      return json(await seen);
    },
  });
  const { names, call } = await setUp({ tools: [slow], callWait: 0, builtinTools: false });
  expect(names).toEqual(["slow"]);
  const result = await call("slow", {}, { onprogress: seen.open });
  expect(result.structuredContent).toMatchObject({ progress: 1, total: 2 });
});
