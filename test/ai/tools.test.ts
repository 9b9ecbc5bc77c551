import { generateText, stepCountIs, tool } from "ai";
import { z } from "taskledger";
import { durable } from "taskledger/ai";
import { expect, test } from "vitest";
import { gate } from "../support/ledger.js";
import { inKit, mock, say, task, toolOutputs, use } from "./models.js";

const DAY = 86_400_000;
const APPROVAL = "agent:1.1-pay:approval";
const stopWhen = stepCountIs(10);
const toolOf = (execute, more) => tool({ inputSchema: z.looseObject({}), execute, ...more });
const agentWith = (model, tools) => async (ctx) => {
  const agent = await durable(ctx, "agent", { model, tools });
  return (await generateText({ ...agent, prompt: "Go", stopWhen })).text;
};

test("a tool runs with the input that its approver saw, whatever its schema makes of it later", async () => {
  class Account {
    constructor(id) {
      this.id = id;
    }
  }
  let rate = 1;
  const paid = [];
  const inputSchema = z.object({
    cents: z.number().transform((euros) => BigInt(euros * rate * 100)),
    to: z.string().transform((id) => new Account(id)),
    reference: z.string().default(() => crypto.randomUUID()),
  });
  const pay = toolOf((input) => paid.push(input), { inputSchema, needsApproval: true });
  const model = mock([[use("pay", { cents: 10, to: "a" })], [say("Paid")]]);
  const run = await inKit(agentWith(model, { pay }));
  const [question] = (await run.show()).questions;
  expect(question.arguments).toEqual({
    cents: "1000",
    to: { id: "a" },
    reference: expect.any(String),
  });

  rate = 100;
  await run.answer(APPROVAL, {});
  await run.result();
  expect(paid).toStrictEqual([
    { cents: 1000n, to: new Account("a"), reference: question.arguments.reference },
  ]);
});

test('an answer of { "approve": false } declines the call', async () => {
  const paid = [];
  const model = mock([[use("pay")], [say("Not paid")]]);
  const run = await inKit(
    agentWith(model, { pay: toolOf(() => paid.push(1), { needsApproval: true }) }),
  );
  await run.answer(APPROVAL, { approve: false });
  await run.result();
  expect(paid).toEqual([]);
  expect(toolOutputs(model.asked[1])[0].value).toMatch(/declined/);
});

test("a call that a deploy makes valid does not take the approval of another with its id", async () => {
  const paid = [];
  const model = mock([[use("pay", { n: 5000 }), use("pay", { n: 5 })], [say("Paid")]]);
  const upTo = (max) => {
    const inputSchema = z.object({ n: z.number().max(max) });
    return agentWith(model, {
      pay: toolOf(({ n }) => paid.push(n), { inputSchema, needsApproval: true }),
    });
  };
  const run = await inKit(upTo(100));
  const [{ name }] = (await run.show()).questions;
  await run.deploy(task("job", upTo(1e6)));
  await run.answer(name, {});
  expect(paid).toEqual([5]);
  expect((await run.show()).questions).toMatchObject([{ arguments: { n: 5000 } }]);
});

test.each([
  ["two agents", (who) => who],
  ["two conversations of one agent", () => "agent"],
])(
  "%s keep their own values under one call id, in whatever order the calls begin",
  async (_, nameOf) => {
    const model = mock(({ prompt }) => [use("balance", { who: prompt[0].content[0].text })]);
    let last = "a";
    const run = await inKit(async (ctx) => {
      const first = gate();
      const who = z.string().refine(async (each) => {
        await (each === last ? first.then(() => new Promise(setImmediate)) : first.open());
        return true;
      });
      const tools = {
        balance: toolOf((input) => `of ${input.who}`, { inputSchema: z.object({ who }) }),
      };
      const values = await Promise.all(
        ["a", "b"].map(async (prompt) => {
          const agent = await durable(ctx, nameOf(prompt), { model, tools });
          return (await generateText({ ...agent, prompt })).toolResults[0].output;
        }),
      );
      last = "b";
      await ctx.sleep("pause", DAY);
      return values.join();
    });
    await run.advance(DAY);
    expect(await run.text()).toBe("of a,of b");
  },
);

test("a tool's value keeps its maps, sets, buffers and big integers", async () => {
  const value = () => ({
    byDay: new Map([[new Date(0), new Set([1n, new URL("https://shop.test/")])]]),
    bytes: new Uint8Array([1, 2]).buffer,
    never: new Date(Number.NaN),
  });
  const model = mock([[use("read")]]);
  const seen = [];
  const run = await inKit(async (ctx) => {
    const read = toolOf(value, { toModelOutput: () => ({ type: "text", value: "Read" }) });
    const agent = await durable(ctx, "agent", { model, tools: { read } });
    seen.push((await generateText({ ...agent, prompt: "Go" })).toolResults[0].output);
    await ctx.sleep("pause", DAY);
  });
  await run.advance(DAY);
  expect(seen).toEqual([value(), value()]);
});

test("a tool that did not go through durable fails the task before the model is asked", async () => {
  const model = mock([[use("pay")]]);
  const run = await inKit(async (ctx) => {
    const agent = await durable(ctx, "agent", { model });
    await generateText({ ...agent, tools: { pay: toolOf(() => "ok") }, prompt: "Go" });
  });
  await expect(run.result()).rejects.toThrow(/"pay" would run again.*durable\(\)/);
  expect(model.asked).toEqual([]);
});

test("a call with a number that would be rounded is not made, and the model is told why", async () => {
  const paid = [];
  const model = mock([[{ ...use("pay"), input: '{"order": 12345678901234567890}' }], [say("")]]);
  const run = await inKit(agentWith(model, { pay: toolOf((input) => paid.push(input)) }));
  await run.result();
  expect(paid).toEqual([]);
  expect(toolOutputs(model.asked[1])[0].value).toMatch(/number in order .* as a string/);
});
