import { z } from "taskledger";
import { durable } from "taskledger/ai";
import { describe, expect, test } from "vitest";
import { gate } from "../support/ledger.js";
import { inKit, SDKS, say, task, toolOutputs, use } from "./models.js";

const DAY = 86_400_000;

describe.each(SDKS)("on ai $version", ({ ai, mock, version }) => {
  const stopWhen = ai.stepCountIs(10);
  const tool = (execute, more) => ai.tool({ inputSchema: z.looseObject({}), execute, ...more });
  const refusal = (statusCode, responseHeaders) =>
    new ai.APICallError({
      message: `HTTP ${statusCode}`,
      url: "https://model.test/v1",
      requestBodyValues: { prompt: "the whole prompt" },
      statusCode,
      responseHeaders,
    });

  describe.each([
    ["generateText", (options) => ai.generateText(options)],
    ["streamText", (options) => ai.streamText(options)],
    [
      "ToolLoopAgent.generate",
      ({ prompt, ...rest }) => new ai.ToolLoopAgent(rest).generate({ prompt }),
    ],
    [
      "ToolLoopAgent.stream",
      ({ prompt, ...rest }) => new ai.ToolLoopAgent(rest).stream({ prompt }),
    ],
  ])("%s", (how, ask) => {
    test("a replay gets all that the first run got, and calls neither the model nor a tool", async () => {
      const bytes = new Uint8Array([0, 255, 7]);
      const model = mock([
        [
          { type: "reasoning", text: "Let me see", providerMetadata: { mock: { signature: "s" } } },
          say("I will look it up."),
          use("lookUp", { n: 1 }, "a"),
          use("lookUp", { n: 2 }, "b"),
          use("broken"),
          use("double", { n: 21 }, "c"),
        ],
        [use("lookUp", { n: 3 }, "a")],
        [
          say("It is 42 \u0000\ud83d"),
          {
            type: "file",
            mediaType: "image/png",
            data: version === 7 ? { type: "data", data: bytes } : bytes,
          },
        ],
      ]);
      const ran = [];
      const second = gate();
      const tools = {
        lookUp: tool(async ({ n }) => {
          // The first ends only once the second has begun.
          await (n === 1 ? second : second.open());
          ran.push(n);
          return { n, at: new Date(n), bytes: Buffer.from([n]) };
        }),
        broken: tool(async () => {
          ran.push("broken");
          throw new RangeError("No such order");
        }),
      };
      const double = task("double", (_, { n }) => `${2 * n}`);
      const seen = [];
      const run = await inKit(
        async (ctx) => {
          const agent = await durable(ctx, "agent", { model, tools, ledgerTools: [double] });
          const result = await ask({ ...agent, prompt: "Go", stopWhen });
          seen.push(
            (await result.steps).map(({ content, usage, providerMetadata, response, files }) => ({
              ...{ usage, providerMetadata, id: response.id, timestamp: response.timestamp },
              content: content.map((part) => ({ ...part, error: part.error?.toString() })),
              files: files.map((file) => file.uint8Array),
            })),
          );
          await ctx.sleep("pause", DAY);
          return result.text;
        },
        { tools: [double] },
      );
      await run.advance(DAY);

      expect(await run.text()).toMatch(/^It is 42/);
      expect(model.asked).toHaveLength(3);
      expect(ran.toSorted()).toEqual([1, 2, 3, "broken"]);
      expect(seen).toHaveLength(2);
      expect(seen[1]).toEqual(seen[0]);
      const [first, , last] = seen[1];
      expect(first.content[0]).toMatchObject({
        text: "Let me see",
        providerMetadata: { mock: { signature: "s" } },
      });
      expect(first.content.find(({ output }) => output?.n === 1).output).toEqual({
        n: 1,
        at: new Date(1),
        bytes: Buffer.from([1]),
      });
      expect(last).toMatchObject({
        files: [bytes],
        providerMetadata: { mock: { call: 3 } },
        usage: { inputTokens: 10 },
      });
      expect(toolOutputs(model.asked[2])).toEqual(
        expect.arrayContaining([
          { type: "error-text", value: expect.stringMatching(/No such order$/) },
          { type: "text", value: "42" },
          { type: "json", value: expect.objectContaining({ n: 3 }) },
        ]),
      );
      expect(
        await run.query("select value from taskledger.task_steps where value::text like '%Go%'"),
      ).toEqual([]);
      if (how.includes("tream"))
        expect(`${await run.file("output")}`).toMatch(/^I will look it up.\nIt is 42 [^I]*$/);
    });

    test("a model that fails in a later turn fails the task with its error, after five tries", async () => {
      const model = mock((_, turn) =>
        turn === 0 ? [say("First"), use("nothing")] : Promise.reject(refusal(503)),
      );
      const run = await inKit(async (ctx) => {
        const agent = await durable(ctx, "agent", { model, tools: { nothing: tool(() => "") } });
        return (await ask({ ...agent, prompt: "Go", stopWhen })).text;
      });
      await run.advance(DAY);
      expect(await run.show()).toMatchObject({
        status: "failed",
        statusMessage: "HTTP 503",
        attempt: 1,
      });
      expect(model.asked).toHaveLength(6);
      expect(JSON.stringify(await run.show())).not.toContain("the whole prompt");
    });
  });

  test("structured output is parsed again from the stored reply", async () => {
    const model = mock([[say('{"total": 12}')]]);
    const output = ai.Output.object({ schema: z.object({ total: z.number() }) });
    const run = await inKit(async (ctx) => {
      const agent = await durable(ctx, "agent", { model, emit: false });
      const generated = await ai.generateText({ ...agent, prompt: "Sum", output });
      const streamed = await ai.streamText({ ...agent, prompt: "Sum", output }).output;
      await ctx.sleep("pause", DAY);
      return `${generated.output.total + streamed.total}`;
    });
    await run.advance(DAY);
    expect(await run.text()).toBe("24");
    expect(model.asked).toHaveLength(2);
    expect((await run.show()).files).toEqual([]);
  });

  test.each([
    [{ "retry-after": "3600" }],
    [{ "Retry-After-Ms": "3600000", "retry-after": "1" }],
    [{ "retry-after": "in an hour" }],
  ])("a 429 with %j parks the task for that long, as often as it comes", async (given) => {
    const date = new Date(Date.now() + 3_600_000).toUTCString();
    const headers = given["retry-after"] === "in an hour" ? { "retry-after": date } : given;
    const model = mock(() =>
      model.asked.length <= 7 ? Promise.reject(refusal(429, headers)) : [say("Done")],
    );
    const run = await inKit(
      async (ctx) =>
        ai.streamText({ ...(await durable(ctx, "agent", { model })), prompt: "Go" }).text,
    );
    await run.advance(3_500_000);
    expect(model.asked).toHaveLength(1);
    await run.advance(7 * 3_600_000);
    expect(await run.text()).toBe("Done");
  });

  test("a refusal that another try would not change is thrown at once, as the SDK's own error", async () => {
    const model = mock(() => Promise.reject(refusal(401)));
    const run = await inKit(async (ctx) => {
      const agent = await durable(ctx, "agent", { model });
      const error = await ai.generateText({ ...agent, prompt: "Go" }).catch((thrown) => thrown);
      await ctx.sleep("pause", DAY);
      return `${ai.APICallError.isInstance(error)} ${error.statusCode}`;
    });
    await run.advance(DAY);
    expect(await run.text()).toBe("true 401");
    expect(model.asked).toHaveLength(1);
  });

  test("a stream's failure reaches onError in every run", async () => {
    const model = mock(() => Promise.reject(refusal(401)));
    const errors = [];
    const run = await inKit(async (ctx) => {
      const agent = await durable(ctx, "agent", { model });
      const onError = ({ error }) => void errors.push(error.statusCode);
      await ai.streamText({ ...agent, prompt: "Go", onError }).consumeStream();
      await ctx.sleep("pause", DAY);
    });
    await run.advance(DAY);
    expect(errors).toEqual([401, 401]);
  });

  test("a stream that breaks off is asked for again, and its tool calls are not made", async () => {
    const paid = [];
    const model = mock((_, turn) =>
      turn > 0
        ? [say("Paid")]
        : model.asked.length === 1
          ? [
              say("Paying"),
              use("pay", { n: 1 }),
              { type: "error", error: { message: "Overloaded" } },
            ]
          : [use("pay", { n: 2 })],
    );
    const run = await inKit(async (ctx) => {
      const agent = await durable(ctx, "agent", {
        model,
        tools: { pay: tool(({ n }) => paid.push(n)) },
      });
      return ai.streamText({ ...agent, prompt: "Go", stopWhen }).text;
    });
    await run.advance(2000);
    expect(await run.text()).toBe("Paid");
    expect(paid).toEqual([2]);
  });

  test("needsApproval is a question, and the model hears of a refusal", async () => {
    const paid = [];
    const amounts = [5, 500, 900];
    const model = mock([
      amounts.map((amount) => use("pay", { amount }, `${amount}`)),
      [say("Done")],
    ]);
    const pay = tool(({ amount }) => `${paid.push(amount)}`, {
      needsApproval: async ({ amount }) => amount > 100,
    });
    const run = await inKit(async (ctx) => {
      const agent = await durable(ctx, "agent", { model, tools: { pay }, approvers: "finance" });
      return ai.streamText({ ...agent, prompt: "Go", stopWhen }).text;
    });
    const { questions } = await run.show();
    expect(questions).toMatchObject([
      { name: "agent:1.2-pay:approval", approvers: "finance" },
      { name: "agent:1.3-pay:approval", approvers: "finance" },
    ]);
    expect(JSON.stringify(questions[1])).toContain("900");
    expect(paid).toEqual([5]);
    await run.advance(DAY);
    await run.decline(questions[0].name);
    await run.answer(questions[1].name, {});
    expect(await run.text()).toBe("Done");
    expect(paid).toEqual([5, 900]);
    expect(toolOutputs(model.asked[1])).toContainEqual({
      type: "error-text",
      value: expect.stringMatching(/declined/),
    });
  });

  test("an image from a child task reaches the model as an image", async () => {
    const content = [say("Here"), { type: "image", data: "AAEC", mimeType: "image/png" }];
    const shot = task("browser.screenshot", () => ({ content }));
    const model = mock([[use("browser_screenshot")], [say("Seen")]]);
    const run = await inKit(
      async (ctx) => {
        const agent = await durable(ctx, "agent", { model, ledgerTools: ["browser*"] });
        return (await ai.generateText({ ...agent, prompt: "Go", stopWhen })).text;
      },
      { tools: [shot] },
    );
    await run.result();
    const image =
      version === 7
        ? { type: "file", data: { data: "AAEC" } }
        : { type: "image-data", data: "AAEC" };
    expect(toolOutputs(model.asked[1])).toMatchObject([
      { type: "content", value: [say("Here"), { ...image, mediaType: "image/png" }] },
    ]);
  });
});
