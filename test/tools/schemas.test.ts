import { defineTask, defineTool, json, openLedger, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { z as mini } from "zod/mini";
import { z as z3 } from "zod-3";
import { z as olderZ4 } from "zod-3/v4";
import { CLIENTS, GENERATIONS, sdk2Client, sdkClient } from "../support/clients.js";
import { reaches, startLedger } from "../support/ledger.js";

const returning = (name, output, result) => defineTool({ name, output, handler: () => result });
const BOTH = Object.entries({ "SDK 1": sdkClient, "SDK 2": sdk2Client });

async function connect(tools, newClient = sdkClient) {
  const client = await newClient((await startLedger({ tools, builtinTools: false })).url);
  const listed = (await client.listTools()).tools;
  return {
    listed: Object.fromEntries(listed.map((tool) => [tool.name, tool])),
    call: (name, args = {}) => client.callTool({ name, arguments: args }),
  };
}

const PLAIN = {
  type: "object",
  properties: { n: { type: "number", description: "How many" } },
  required: ["n"],
};
const standard = {
  "~standard": {
    version: 1,
    vendor: "homemade",
    validate: async (value) =>
      typeof value.n === "number"
        ? { value }
        : { issues: [{ message: "no", path: [{ key: "n" }] }] },
    jsonSchema: { input: () => PLAIN },
  },
};
const KINDS = {
  zod3: z3.object({ n: z3.number().describe("How many") }),
  zod3Fields: { n: z3.number().describe("How many") },
  olderZod4: olderZ4.object({ n: olderZ4.number().describe("How many") }),
  olderZod4Fields: { n: olderZ4.number().describe("How many") },
  mini: mini.object({ n: mini.number().check(mini.describe("How many")) }),
  withId: z.object({ n: z.number().describe("How many") }).meta({ id: "Count" }),
  standard,
  plain: PLAIN,
};

test("every kind of schema serves as an input, an output and a question", async () => {
  const tools = Object.entries(KINDS).map(([name, schema]) =>
    defineTask({
      name,
      input: schema,
      output: schema,
      taskSupport: "optional",
      async handler({ n }, ctx) {
        if (n < 0) return json({ n: "wrong" });
        return json({ n: n + (await ctx.elicit("more", { message: "More?", schema })).content.n });
      },
    }),
  );
  const ledger = await startLedger({ tools, builtinTools: false });
  const client = await sdkClient(ledger.url);
  const listed = (await client.listTools()).tools;

  expect(listed).toHaveLength(tools.length);
  for (const { name, inputSchema, outputSchema } of listed) {
    expect({ name, inputSchema, outputSchema }).toMatchObject({
      inputSchema: PLAIN,
      outputSchema: PLAIN,
    });
    const call = async (n) => (await client.callTool({ name, arguments: { n } })).content[0].text;
    expect(await call("one")).toMatch(/^Invalid arguments for \w+: n: /);
    expect(await call(-1)).toMatch(/does not match its output schema: n: /);

    const id = await ledger.submit(name, { n: 1 });
    await reaches(ledger, id, { status: "input_required" });
    expect((await ledger.get(id)).questions[0].requestedSchema).toEqual(PLAIN);
    await ledger.answer(id, "more", { action: "accept", content: { n: 2 } });
    expect((await ledger.wait(id)).result.structuredContent).toEqual({ n: 3 });
  }
});

describe.each(BOTH)("%s", (_, newClient) => {
  test("takes every result that the real schema takes", async () => {
    const data = {
      host: "a-b.c",
      hex: "FF",
      pair: ["a", 1],
      count: "5",
      link: "https://é.example",
    };
    const output = (z) => ({
      host: z.string().regex(/^[\w-.]+$/),
      hex: z.string().regex(/^[a-f]+$/i),
      pair: z.tuple([z.string(), z.number()]),
      count: z.coerce.number(),
      link: z.string().url(),
    });
    const { call } = await connect(
      [
        returning("zod4", output(z), json(data)),
        returning("zod3", output(z3), json(data)),
        returning("date", { at: z.coerce.date() }, json({ at: 0 })),
      ],
      newClient,
    );

    expect((await call("zod4")).structuredContent).toEqual(data);
    expect((await call("zod3")).structuredContent).toEqual(data);
    expect((await call("date")).structuredContent).toEqual({ at: "1970-01-01T00:00:00.000Z" });
  });

  test("gets an error result as the error, whatever its structured content", async () => {
    const failed = (structuredContent) => ({
      isError: true,
      content: [{ type: "text", text: "Quota exceeded" }],
      structuredContent,
    });
    const { call } = await connect(
      [
        returning("other", PLAIN, failed({ code: 429 })),
        returning("fits", PLAIN, failed({ n: 0 })),
      ],
      newClient,
    );

    expect(await call("fits")).toMatchObject(failed({ n: 0 }));
    expect(await call("other")).toMatchObject({
      isError: true,
      content: [{ text: "Quota exceeded" }, { text: '{"code":429}' }],
    });
  });
});

test("a result that another library takes and clients would not is an error that names the field", async () => {
  const lax = { "~standard": { ...standard["~standard"], validate: (value) => ({ value }) } };
  const { call } = await connect([returning("lax", lax, json({ n: "5" }))]);
  expect((await call("lax")).content[0].text).toMatch(/its output schema: n: must be number/);
});

test("an input shows the type that a field converts to, and the handler gets that", async () => {
  const tools = Object.entries({ z, z3, olderZ4 }).map(([name, z]) =>
    defineTool({
      name,
      input: { at: z.coerce.date().describe("When"), n: z.coerce.number().min(1) },
      handler: ({ at, n }) => at.getTime() + n,
    }),
  );
  const { listed, call } = await connect(tools);
  for (const { name } of tools) {
    expect(listed[name].inputSchema).toMatchObject({
      properties: {
        at: { type: "string", format: "date-time", description: "When" },
        n: { type: "number", minimum: 1 },
      },
      required: ["at", "n"],
    });
    expect((await call(name, { at: "1970-01-01T00:00:01Z", n: "5" })).content[0].text).toBe("1005");
  }
});

const marked = (schema, name) => schema.meta({ "x-mcp-header": name });

test.each([
  [{ due: z.date().optional() }, /"due" takes a date, .* Use z\.coerce\.date\(\)/],
  [{ a: z3.array(z3.object({ at: z3.date().nullable() })) }, /"a\[\]\.at" takes a date/],
  [{ by: z.object({ id: z.map(z.string(), z.int()) }) }, /"by\.id" takes a map, .* z\.record/],
  [{ tags: z3.set(z3.string()) }, /"tags" takes a set, .* z\.array/],
  [{ big: z.bigint() }, /"big" takes a bigint, .* z\.coerce\.bigint/],
  [{ link: z.instanceof(URL) }, /"link" takes a class instance, .*transform/],
  [{ "~standard": { vendor: "valibot" } }, /valibot schema gives no JSON Schema/],
  [{ a: marked(z.string(), "My Region") }, /drop "x": the x-mcp-header of "a" must be a header's/],
  [{ a: marked(z.string(), "") }, /"a" must be a header's name/],
  [{ a: marked(z.number(), "A") }, /"a" must be on a string, an integer or a boolean/],
  [{ a: z.array(marked(z.string(), "A")) }, /"a\[\]" must be on a field that is in no array/],
  [{ a: marked(z.string(), "A"), b: marked(z.int(), "a") }, /"b" repeats the name "a"/],
])("a schema that clients could not use is refused by its field (%#)", async (input, message) => {
  const tools = [defineTool({ name: "x", input, handler() {} })];
  await expect(openLedger({ tools })).rejects.toThrow(message);
});

test("a valid x-mcp-header, at any depth, leaves its tool in a 2026 client's list", async () => {
  const input = { to: z.object({ region: marked(z.string(), "Region").optional() }) };
  const { call } = await connect(
    [defineTool({ name: "x", input, handler: ({ to }) => to.region })],
    sdk2Client,
  );
  expect((await call("x", { to: { region: "eu" } })).content[0].text).toBe("eu");
});

const asking = (schema) =>
  defineTask({
    name: "ask",
    handler: async (_, ctx) => json((await ctx.elicit("q", { message: "Who?", schema })).content),
  });

const FORM = z.object({
  name: z.string().regex(/^\p{L}+$/u),
  code: z.string().regex(/^[a-z]+$/i),
  id: z.uuid(),
  at: z.iso.datetime(),
  exact: z.iso.datetime({ offset: true }).optional(),
  day: z.coerce.date(),
});
const ANSWER = {
  name: "Anna",
  code: "AB",
  id: "00000000-0000-4000-8000-000000000000",
  at: "2026-12-26T10:00:00+01:00",
  day: "2026-12-26T00:00:00Z",
};

test.each(GENERATIONS)("a %s client's answer is taken if its schema can take it", async (wire) => {
  const { url } = await startLedger({ tools: [asking(FORM)] });
  const asked = [];
  const client = await CLIENTS[wire](url, {
    onQuestion({ requestedSchema }) {
      asked.push(requestedSchema.properties.at.format);
      return { action: "accept", content: ANSWER };
    },
  });

  expect((await client.result(await client.start("ask"))).structuredContent).toEqual({
    ...ANSWER,
    at: "2026-12-26T09:00:00Z",
    day: "2026-12-26T00:00:00.000Z",
  });
  expect(new Set(asked)).toEqual(new Set(["date-time"]));
});

test("a wrong answer is refused in words, and one that only the real schema refuses is asked again", async () => {
  const ledger = await startLedger({
    tools: [asking(FORM.extend({ mail: z.email().optional() }))],
  });
  const id = await reaches(ledger, await ledger.submit("ask"), { status: "input_required" });
  const answer = (fields) =>
    ledger.answer(id, "q", { action: "accept", content: { ...ANSWER, ...fields } });

  await expect(answer({ at: "tomorrow" })).rejects.toThrow(/at: Enter a date and time, such as/);
  await expect(answer({ mail: "anna" })).rejects.toThrow(/mail: Enter an email address/);
  await expect(answer({ name: "R2" })).rejects.toThrow(/name: Enter text that fits the pattern/);
  await answer({ code: "12" });
  await expect.poll(async () => (await ledger.get(id)).questions[0]?.message).toMatch(/code: /);
});
