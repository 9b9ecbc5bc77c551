import { json, z } from "taskledger";
import { expect, test } from "vitest";
import { sdk2Client, sdkClient } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";
import { ADMIN, startWithPeople } from "../support/people.js";
import { bearer } from "../support/wire.js";

const OLGA = `olga,${ADMIN}`;
const messages = z.object({
  text: z
    .string()
    .min(2)
    .refine((text) => text !== "rude", "be polite"),
  urgent: z.boolean().default(false),
});
const handler = async (ctx) => json({ got: await ctx.receive("first") });
const chat = { handler, messages, taskSupport: "optional" };
const gotBy = async (ledger, id) => (await ledger.wait(id)).result.structuredContent.got;
const senders = async (ledger, id) =>
  (await ledger.history(id)).filter(({ event }) => event === "message_sent").map((e) => e.actor);
const refusal = (status, words) => [status, { error: { message: expect.stringMatching(words) } }];

test("the API sends a message that fits, and refuses others with the cause", async () => {
  const ledger = await startWithPeople({ chat });
  const id = await ledger.submit("chat");
  const send = (value, to = id) => ledger.api(OLGA, `/tasks/${to}/send`, { value });
  expect(await send(undefined)).toMatchObject(refusal(400, /value: is required/));
  expect(await send({ text: 1 })).toMatchObject(refusal(400, /^Invalid message for chat: text/));
  expect(await send({ text: "rude" })).toMatchObject(refusal(400, /be polite/));
  for (const to of ["nothing", crypto.randomUUID()])
    expect(await send({ text: "hi" }, to)).toMatchObject(refusal(404, /not found/));

  expect(await send({ text: "hi" })).toMatchObject([200, { id }]);
  expect(await gotBy(ledger, id)).toEqual({ text: "hi", urgent: false });
  expect(await send({ text: "hi" })).toMatchObject(refusal(409, /finished: it is completed/));
  expect(await senders(ledger, id)).toEqual(["operator:olga"]);
});

test("the library refuses what JSON cannot hold, and a message over 1 MiB", async () => {
  const ledger = await startHandlers({ any: handler });
  const id = await ledger.submit("any");
  await expect(ledger.send(id, 1n)).rejects.toThrow("cannot be stored as JSON");
  await expect(ledger.send(id, "é".repeat(2 ** 19))).rejects.toThrow("over the limit of 1048576");
  await ledger.send(id, new Date(0));
  expect(await gotBy(ledger, id)).toBe("1970-01-01T00:00:00.000Z");
});

test.for([
  ["2025-11-25", sdkClient],
  ["2026-07-28", sdk2Client],
])("a client without tasks steers its task with task_send on %s", async ([, connect]) => {
  const ledger = await startHandlers({ chat }, { callWait: 200 });
  const client = await connect(ledger.url);
  const { tools } = await client.listTools();
  expect(tools.find(({ name }) => name === "task_send").description).toMatch(/chat: .*"urgent"/);

  for (const message of [{ text: "go on" }, '{"text": "go on"}']) {
    const { taskId } = (await client.callTool({ name: "chat" })).structuredContent;
    const sent = await client.callTool({ name: "task_send", arguments: { taskId, message } });
    expect(sent.isError).toBeFalsy();
    expect(await gotBy(ledger, taskId)).toEqual({ text: "go on", urgent: false });
    expect(await senders(ledger, taskId)).toEqual(["local"]);
  }
});

test("task_send reaches only the caller's tasks, of tools with a schema that they may call", async () => {
  const ledger = await startWithPeople({
    chat: { ...chat, requiredScopes: ["talk"] },
    any: handler,
  });
  const [id, any] = await Promise.all(
    ["chat", "any"].map((tool) => ledger.submit(tool, {}, { owner: "ann" })),
  );
  for (const [token, taskId, message, why] of [
    [`bob,talk,${ADMIN}`, id, { text: "hi" }, "not found"],
    ["ann", id, { text: "hi" }, "needs the scopes: talk"],
    ["ann,talk", id, { text: "x" }, "Invalid message for chat: text"],
    ["ann,talk", any, { text: "hi" }, "has no messages schema"],
  ]) {
    const client = await sdkClient(ledger.url, { headers: bearer(token) });
    expect(
      await client.callTool({ name: "task_send", arguments: { taskId, message } }),
    ).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining(why) }],
    });
    expect(await senders(ledger, taskId)).toEqual([]);
  }
});

test.for([
  ["no tool takes messages", { any: handler }, {}],
  ["the built-in tools are off", { chat }, { builtinTools: false }],
])("task_send is not listed when %s", async ([, handlers, options]) => {
  const { url } = await startHandlers(handlers, { worker: false, ...options });
  const { tools } = await (await sdkClient(url)).listTools();
  expect(tools.map(({ name }) => name)).not.toContain("task_send");
});

describeOnPostgres("on one database", () => {
  async function setUp(handlers, options) {
    const { url: databaseUrl, sql } = await freshDatabase();
    const ledger = await startHandlers(handlers, { databaseUrl, ...options });
    const send = (id, value) => sql`select taskledger.send(${id}, ${JSON.stringify(value)}::text)`;
    return { databaseUrl, sql, ledger, send };
  }

  test("a process that lacks the tool checks the stored schema", async () => {
    const { databaseUrl, ledger } = await setUp({ chat });
    const other = await startHandlers({}, { databaseUrl, worker: false });
    const id = await other.submit("chat");
    await expect(other.send(id, { text: "x" })).rejects.toThrow(/for chat: text.*fewer than 2/);
    await other.send(id, { text: "hi" });
    expect((await gotBy(ledger, id)).text).toBe("hi");
  });

  test("SQL refuses wrong types and fields, and the worker passes over the rest", async () => {
    const union = z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("stop") }),
      z.object({ kind: z.literal("size"), n: z.int().nullable(), unit: z.enum(["m"]).optional() }),
    ]);
    const { ledger, send } = await setUp({ chat, union: { handler, messages: union } });
    const [id, other] = [await ledger.submit("chat"), await ledger.submit("union")];
    for (const [to, value, why] of [
      [id, "hi", "Invalid message for chat: message must be of type object, not string"],
      [id, { urgent: 1 }, "message.text is required; message.urgent must be of type boolean"],
      [other, { kind: "go" }, 'message.kind must be one of ["stop"], or '],
      [other, { kind: "size", n: 1, unit: "km" }, 'message.unit must be one of ["m"]'],
    ])
      await expect(send(to, value)).rejects.toThrow(why);

    for (const text of ["rude", "x", "\0 \ud83d"]) await send(id, { text });
    expect((await gotBy(ledger, id)).text).toBe("\0 \ud83d");
    await send(other, { kind: "size", n: null });
    expect(await gotBy(ledger, other)).toEqual({ kind: "size", n: null });
  });

  test("a message sent in a transaction arrives only if that commits", async () => {
    const { ledger, sql, send } = await setUp({ any: handler });
    const id = await ledger.reaches(await ledger.submit("any"), "waiting for a message");
    const undone = sql.begin(async (tx) => {
      await tx`select taskledger.send(${id}, '"undone"')`;
      throw new Error("rolled back");
    });
    await expect(undone).rejects.toThrow("rolled back");
    await send(id, "done");
    expect(await gotBy(ledger, id)).toBe("done");
  });

  test("an inbox holds 1,000 messages, has room again after a receive, and goes with its task", async () => {
    const slow = async (ctx) => [await ctx.receive("first"), await ctx.waitFor("end")];
    const { ledger, sql } = await setUp({ slow }, { worker: false });
    const id = await ledger.submit("slow");
    await sql`select taskledger.send(${id}, to_json(n)) from generate_series(1, 998) as n`;
    const last = await Promise.allSettled([1, 2, 3, 4].map((n) => ledger.send(id, n)));
    const full = { kind: "limit", message: expect.stringContaining("limit of 1000 messages") };
    expect(last.flatMap(({ reason }) => reason ?? [])).toMatchObject([full, full]);

    await ledger.startWorker();
    await ledger.send(await ledger.reaches(id, "waiting for a signal"), "room");
    await ledger.cancel(id);
    await sql`delete from taskledger.tasks`;
    expect(await sql`select from taskledger.task_messages`).toHaveLength(0);
  });
});
