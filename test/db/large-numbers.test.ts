import { z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";
import { cli } from "../support/processes.js";
import { wire2025, wire2026 } from "../support/wire.js";

const BIG = "9007199254740993";
const echo = { taskSupport: "optional", handler: (_, { id }) => JSON.stringify(id) };

test("a number that would be rounded is refused with its field's name, on both wires", async () => {
  const ledger = await startHandlers({ echo });
  async function through(wire, json) {
    const { headers, body } = wire.frame("tools/call", { name: "echo", arguments: { id: "ID" } });
    const init = { method: "POST", headers, body: body.replace('"ID"', json) };
    return (await fetch(`${ledger.url}/mcp`, init)).text();
  }
  const older = wire2025(ledger.url);
  const kept = ["9007199254740992", "0.1", "1e21", "100000000000000000000", "1.50000000000000000"];
  kept.push("0.30000000000000004", "0.10000000000000001", "5e-324", "0e999", `"a: ${BIG}"`);
  expect(await through(older, `[${kept}]`)).toContain(
    JSON.stringify(JSON.stringify(JSON.parse(`[${kept}]`))),
  );
  const rounded = [BIG, `-${BIG}`, `${BIG}.0`, "9.007199254740993e15", "1152921504606846976"];
  for (const number of [...rounded, "1234567890.123456789", "1E400", "1e-400"]) {
    for (const wire of [older, wire2026(ledger.url)]) {
      const { id, error } = JSON.parse(await through(wire, `[1, {"of":${number}}]`));
      expect(id).not.toBeNull();
      expect(error).toMatchObject({
        code: -32602,
        message: expect.stringContaining("number in params.arguments.id.1.of "),
      });
    }
  }
  await expect(ledger.submit("echo", { id: BigInt(BIG) })).rejects.toThrow("BigInt");
});

test("the API, a callback, the console and the command line refuse one too", async () => {
  let callback: string;
  const ledger = await startHandlers(
    {
      async ask(ctx) {
        callback = await ctx.callbackUrl("paid");
        await ctx.elicit("which", { message: "Which?", schema: z.object({ id: z.number() }) });
      },
    },
    { publicUrl: "http://localhost" },
  );
  const id = await ledger.submit("ask");
  await expect.poll(async () => (await ledger.get(id)).status).toBe("input_required");
  const post = async (path, body, type = "application/json") => {
    const headers = { "content-type": type, origin: ledger.url };
    return (await fetch(ledger.url + path, { method: "POST", headers, body })).text();
  };
  const json = `{"id": ${BIG}}`;
  const form = "application/x-www-form-urlencoded";
  expect(await post(`/api/tasks/${id}/answer`, `{"content": ${json}}`)).toContain(
    "number in content.id ",
  );
  const latin1 = Buffer.from('{"key": "é"}', "latin1");
  expect(await post("/api/signals", latin1)).toContain("it is not UTF-8");
  expect(await post("/api/signals", `{"key": "k", "value": ${json}}`)).toContain(
    "number in value.id ",
  );
  expect(await post(new URL(callback).pathname, json)).toContain("number in id ");
  expect(await post(`/console/tasks/${id}/send`, `message=${json}`, form)).toContain(
    "number in message.id ",
  );
  const env = { TASKLEDGER_URL: ledger.url };
  expect((await cli(["call", "ask", json], { env })).stderr).toContain("number in id ");
  expect((await cli(["answer", id], { env, input: `${BIG}\n` })).stderr).toContain("15 digits");
});

describeOnPostgres("a number from SQL that would be rounded", () => {
  test("never reaches a handler, in arguments, a signal or a message", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startHandlers(
      { echo, wait: (ctx) => ctx.waitFor("go"), read: async (ctx) => (await ctx.receive("m")).id },
      { databaseUrl: url, logLevel: "silent" },
    );
    const json = `{"id": ${BIG}}`;
    const failure = async (id) => (await ledger.wait(id)).error?.message;
    for (const given of [json, `{"pad": "${"x".repeat(600_000)}", "id": ${BIG}}`]) {
      const [{ id }] = await sql`select taskledger.submit('echo', ${given}::text) as id`;
      expect(await failure(id)).toContain("number in arguments.id ");
    }
    const [waiter, reader] = [await ledger.submit("wait"), await ledger.submit("read")];
    await sql`select taskledger.signal(${waiter}, 'go', ${json}::text)`;
    expect(await failure(waiter)).toContain('number in signal "go".id ');
    for (const message of [json, '{"id": "next"}'])
      await sql`select taskledger.send(${reader}, ${message}::text)`;
    expect(await ledger.wait(reader)).toMatchObject({
      result: { content: [{ text: "next" }] },
      statusMessage: "1 message was never received.",
    });
  });
});
