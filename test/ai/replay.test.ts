import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "taskledger";
import { durable } from "taskledger/ai";
import { expect, onTestFinished, test } from "vitest";
import { gate } from "../support/ledger.js";
import { inKit, mock, say, task, toolOutputs, use } from "./models.js";

const DAY = 86_400_000;
const stopWhen = stepCountIs(10);
const toolOf = (execute, more) => tool({ inputSchema: z.looseObject({}), execute, ...more });
const echo = () => mock(({ prompt }) => [say(`On ${prompt.at(-1).content[0].text}`)]);

/** A handler that asks once, waits a day, and returns the reply. */
const askThenWait = (options, more) => async (ctx) => {
  const { text } = await generateText({
    ...(await durable(ctx, "agent", options)),
    prompt: "Go",
    stopWhen,
    ...more,
  });
  await ctx.sleep("pause", DAY);
  return text;
};

const exchange = (text) => [
  { role: "user", content: text },
  { role: "assistant", content: "Read." },
];

test.each([
  ["prompts", (topic) => ({ prompt: topic })],
  [
    "a message in the middle",
    (topic) => ({
      messages: [
        ...exchange("a"),
        ...exchange(topic),
        ...exchange("z"),
        { role: "user", content: "Sum up" },
      ],
    }),
  ],
  ["models", () => ({ prompt: "Sum up" })],
])(
  "conversations that differ in %s get their own replies, in whatever order a replay starts them",
  async (what, ask) => {
    const modelOf = (topic) =>
      Object.assign(mock([0, 1, 2, 3].map(() => [say(`On ${topic}`)])), {
        modelId: what === "models" ? topic : "one",
      });
    const models = { cats: modelOf("cats"), dogs: modelOf("dogs") };
    let order = ["cats", "dogs"];
    const run = await inKit(async (ctx) => {
      const replies = await Promise.all(
        order.map(async (topic) => {
          const agent = await durable(ctx, "agent", { model: models[topic] });
          return `${topic}: ${(await generateText({ ...agent, ...ask(topic) })).text}`;
        }),
      );
      order = ["dogs", "cats"];
      await ctx.sleep("pause", DAY);
      return replies.join();
    });
    await run.advance(DAY);
    expect(await run.text()).toBe("dogs: On dogs,cats: On cats");
    expect([models.cats.asked.length, models.dogs.asked.length]).toEqual([1, 1]);
  },
);

test("a loop may call durable in each turn, under one name", async () => {
  const model = echo();
  const other = task("other", () => "");
  const run = await inKit(
    async (ctx) => {
      const replies = [];
      for (const prompt of ["a", "a", "b"]) {
        const agent = await durable(ctx, "agent", { model, ledgerTools: ["other"] });
        replies.push((await generateText({ ...agent, prompt })).text);
        await ctx.sleep(`pause-${replies.length}`, 1000);
      }
      return replies.join();
    },
    { tools: [other] },
  );
  await run.advance(DAY);
  expect(await run.text()).toBe("On a,On a,On b");
  expect(model.asked).toHaveLength(3);
});

test("a deploy that changes the prompt, the model, the approvals or the list pays for nothing again", async () => {
  const model = mock([[use("pay"), use("mail")], [say("Paid")]]);
  let made = 0;
  const tools = (pay, mail) => ({
    pay: toolOf(() => ++made, { needsApproval: pay }),
    mail: toolOf(() => ++made, { needsApproval: mail }),
  });
  const run = await inKit(askThenWait({ model, tools: tools(true, false) }));
  await run.decline("agent:1.1-pay:approval");

  const next = mock([]);
  const options = { model: next, tools: tools(false, () => true), ledgerTools: ["other"] };
  await run.deploy(
    task("job", askThenWait(options, { prompt: "Go on", instructions: "Be brief" })),
    task("other", () => ""),
  );
  await run.advance(DAY);
  expect(await run.text()).toBe("Paid");
  expect([model.asked.length, next.asked.length, made]).toEqual([2, 0, 1]);
});

test("a deploy without a tool that the agent has used stops it", async () => {
  const model = mock([[use("pay")], [say("Paid")]]);
  const run = await inKit(askThenWait({ model, tools: { pay: toolOf(() => "ok") } }));
  await expect(
    run.deploy(task("job", askThenWait({ model, tools: { other: toolOf(() => "") } }))),
  ).rejects.toThrow(/diverged.*"agent:1.1-pay" was made before/s);
});

test("a deploy that puts a new model call before a stored one stops the task", async () => {
  const model = echo();
  const run = await inKit(askThenWait({ model }));
  const changed = async (ctx) => {
    await generateText({ ...(await durable(ctx, "agent", { model })), prompt: "Is it safe?" });
    return askThenWait({ model })(ctx);
  };
  await expect(run.deploy(task("job", changed))).rejects.toThrow(/diverged.*ctx.patched/s);
  expect(model.asked).toHaveLength(1);
});

test("a deploy that removes one model call and changes the prompt of the next stops the task", async () => {
  const model = echo();
  const asking = (prompts) => async (ctx) => {
    const agent = await durable(ctx, "agent", { model });
    for (const prompt of prompts) await generateText({ ...agent, prompt });
    await ctx.sleep("pause", DAY);
  };
  const run = await inKit(asking(["Classify", "Draft"]));
  await expect(run.deploy(task("job", asking(["Draft it"])))).rejects.toThrow(
    /diverged.*agent:2-/s,
  );
});

test.each([
  ["generateText to streamText", generateText, streamText],
  ["streamText to generateText", streamText, generateText],
])("a deploy from %s keeps the stored replies", async (_, before, after) => {
  const model = mock([[say("Paying"), use("pay")], [say("It is paid")]]);
  const askingWith = (ask) => async (ctx) => {
    const agent = await durable(ctx, "agent", { model, tools: { pay: toolOf(() => "ok") } });
    const steps = await (await ask({ ...agent, prompt: "Go", stopWhen })).steps;
    await ctx.sleep("pause", DAY);
    return steps.map(({ text }) => text).join();
  };
  const run = await inKit(askingWith(before));
  await run.deploy(task("job", askingWith(after)));
  await run.advance(DAY);
  expect(await run.text()).toBe("Paying,It is paid");
  expect(model.asked).toHaveLength(2);
});

test("a signal with a tool call's name does not spare it its approval", async () => {
  const model = mock([[use("pay")], [say("Paid")]]);
  const ask = askThenWait({ model, tools: { pay: toolOf(() => "ok", { needsApproval: true }) } });
  const run = await inKit((ctx) => ctx.sleep("first", 1000).then(() => ask(ctx)));
  await run.query("select taskledger.signal(id, 'agent:1.1-pay', '1') from taskledger.tasks");
  await run.advance(1000);
  expect((await run.show()).questions).toMatchObject([{ name: "agent:1.1-pay:approval" }]);
});

test("an agent inside a tool shares the model, and takes none of the outer agent's replies", async () => {
  const model = mock(({ prompt }, turn) =>
    prompt[0].content[0].text === "Research"
      ? [say("Found")]
      : [turn === 0 ? use("delegate") : say("Outer")],
  );
  const run = await inKit(async (ctx) => {
    const delegate = toolOf(
      async () => (await generateText({ model: agent.model, prompt: "Research" })).text,
    );
    const agent = await durable(ctx, "agent", { model, tools: { delegate } });
    const { text } = await generateText({
      ...agent,
      instructions: undefined,
      prompt: `${Math.random()}`,
      stopWhen,
    });
    await ctx.sleep("pause", DAY);
    return text;
  });
  await run.advance(DAY);
  expect(await run.text()).toBe("Outer");
  expect(model.asked).toHaveLength(3);
  expect(toolOutputs(model.asked[2])).toEqual([{ type: "text", value: "Found" }]);
  expect((await run.show()).usage).toEqual({ modelCalls: 3, inputTokens: 30, outputTokens: 12 });
});

test.each([
  [
    "a tool that waits",
    (ctx, model) =>
      askThenWait({ model, tools: { other: toolOf(() => ctx.call("child", "other")) } })(ctx),
  ],
  [
    "an agent with ledgerTools inside a step",
    async (ctx, model) => {
      const agent = await durable(ctx, "agent", { model, ledgerTools: ["other"] });
      return ctx.step("all", () => streamText({ ...agent, prompt: "Go", stopWhen }).text);
    },
  ],
])("%s fails the task with the remedy, and is no error for the model", async (_, handler) => {
  const model = mock([[use("other")], [say("It did not work")]]);
  const run = await inKit((ctx) => handler(ctx, model), { tools: [task("other", () => "")] });
  await expect(run.result()).rejects.toThrow(/"other" cannot run.*named in ledgerTools/);
  expect(model.asked).toHaveLength(1);
});

test.each([
  [{ model: undefined }, /model: expected a language model/],
  [{ ledgerTool: ["other"] }, /ledgerTool/],
  [{ ledgerTools: ["othr"] }, /"othr" in ledgerTools matches no task/],
  [{ ledgerTools: ["other"], tools: { other: toolOf(() => "") } }, /"other" in both/],
])("the options %j fail the task at once", async (options, message) => {
  const run = await inKit(askThenWait({ model: echo(), ...options }), {
    tools: [task("other", () => "")],
  });
  await expect(run.result()).rejects.toThrow(message);
});

test("a model's id is looked up at the SDK's default provider", async () => {
  globalThis.AI_SDK_DEFAULT_PROVIDER = { languageModel: (id) => mock([[say(`I am ${id}`)]]) };
  onTestFinished(() => void delete globalThis.AI_SDK_DEFAULT_PROVIDER);
  const run = await inKit(askThenWait({ model: "acme/small" }));
  await run.advance(DAY);
  expect(await run.text()).toBe("I am acme/small");
});

test("a call that outlasts timeoutMs is aborted and made again", async () => {
  const never = gate();
  const model = mock(() => (model.asked.length === 1 ? never : [say("Late")]));
  const run = await inKit(askThenWait({ model, timeoutMs: 60_000 }));
  await run.advance(2 * DAY);
  expect(await run.text()).toBe("Late");
  expect(model.asked[0].abortSignal.aborted).toBe(true);
});
