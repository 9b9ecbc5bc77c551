// Real provider packages, against servers on loopback that speak their HTTP APIs.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText } from "ai";
import { Hono } from "hono";
import { streamSSE } from "hono/streaming";
import { durable } from "taskledger/ai";
import { expect, test } from "vitest";
import { follow } from "../support/download.js";
import { startHandlers } from "../support/handlers.js";
import { gate, listen } from "../support/ledger.js";
import { inKit, task } from "./models.js";

const stopWhen = stepCountIs(10);

async function openAi(reply) {
  const app = new Hono().post("/chat/completions", async (c) => reply(c, await c.req.json()));
  return createOpenAI({ baseURL: await listen(app), apiKey: "sk-secret" }).chat("small");
}

const chunk = (choice) => ({
  data: JSON.stringify({ id: "r", choices: [{ index: 0, ...choice }] }),
});

test("OpenAI: text is in the output while it streams, and a cancel ends the request", async () => {
  const closed = gate();
  const model = await openAi((c) =>
    streamSSE(c, async (stream) => {
      stream.onAbort(closed.open);
      await stream.writeSSE(chunk({ delta: { content: "Once upon" } }));
      await closed;
    }),
  );
  const ledger = await startHandlers({
    story: async (ctx) =>
      streamText({ ...(await durable(ctx, "agent", { model })), prompt: "Tell" }).text,
  });
  const id = await ledger.submit("story");
  const output = await follow(ledger, id, "output");
  await expect.poll(() => output.text).toBe("Once upon");
  await ledger.cancel(id);
  await closed;
});

test("OpenAI: a stream that just stops is no reply, and is asked for again", async () => {
  let asked = 0;
  const model = await openAi((c) =>
    streamSSE(c, async (stream) => {
      await stream.writeSSE(chunk({ delta: { content: "Pay" } }));
      if (++asked > 1)
        await stream.writeSSE(chunk({ delta: { content: " nothing" }, finish_reason: "stop" }));
    }),
  );
  const run = await inKit(
    async (ctx) => streamText({ ...(await durable(ctx, "agent", { model })), prompt: "Go" }).text,
  );
  await run.advance(2000);
  expect(await run.text()).toBe("Pay nothing");
});

test("OpenAI: a 429 parks the task, and a resume after an outage pays for no stored call", async () => {
  const statuses = [429, 200, 400, 200];
  const bodies = [];
  const model = await openAi((c, body) => {
    const status = statuses[bodies.push(body) - 1];
    const headers = { "retry-after": "1", "set-cookie": "session=secret" };
    if (status !== 200)
      return c.json({ error: { message: `Refused with ${status}` } }, status, headers);
    const call = { id: "c1", type: "function", function: { name: "count", arguments: "{}" } };
    const message = body.messages.length === 1 ? { tool_calls: [call] } : { content: "Three" };
    const choices = [
      {
        index: 0,
        message: { role: "assistant", ...message },
        finish_reason: message.content ? "stop" : "tool_calls",
      },
    ];
    return c.json({ choices, usage: { prompt_tokens: 100, completion_tokens: 9 } }, 200, headers);
  });
  let counted = 0;
  const ledger = await startHandlers(
    {
      count: () => `${++counted + 2}`,
      async ask(ctx) {
        const agent = await durable(ctx, "agent", { model, ledgerTools: ["count"] });
        return (await generateText({ ...agent, prompt: "How many pears?", stopWhen })).text;
      },
    },
    { logLevel: "silent" },
  );
  const id = await ledger.submit("ask");
  await expect
    .poll(() => ledger.row(id), { interval: 10 })
    .toMatchObject({ worker: null, statusMessage: expect.stringMatching(/429/) });
  expect(await ledger.wait(id)).toMatchObject({
    status: "failed",
    statusMessage: "Refused with 400",
  });
  const resumed = await ledger.retry(id, { resume: true });
  expect(await ledger.text(resumed)).toBe("Three");
  expect([bodies.length, counted]).toEqual([4, 1]);

  for (const each of [id, resumed]) {
    const shown = await (await fetch(`${ledger.url}/api/tasks/${each}`)).json();
    expect(shown.usage).toEqual({ modelCalls: 1, inputTokens: 100, outputTokens: 9 });
    expect(JSON.stringify(shown)).not.toMatch(/secret|pears/);
  }
});

test("Anthropic: signed thinking goes back to the model after a replay", async () => {
  const bodies = [];
  const app = new Hono().post("/messages", async (c) => {
    const isFirst = bodies.push(await c.req.json()) === 1;
    const blocks = isFirst
      ? [
          [
            { type: "thinking", thinking: "" },
            { type: "thinking_delta", thinking: "I should" },
            { type: "thinking_delta", thinking: " wait" },
            { type: "signature_delta", signature: "signed" },
          ],
          [
            { type: "tool_use", id: "t1", name: "nap", input: {} },
            { type: "input_json_delta", partial_json: '{"ms":' },
            { type: "input_json_delta", partial_json: "1000}" },
          ],
        ]
      : [
          [
            { type: "text", text: "" },
            { type: "text_delta", text: "Rested" },
          ],
        ];
    const events = [
      {
        type: "message_start",
        message: { id: "m", model: "claude", role: "assistant", usage: { input_tokens: 20 } },
      },
      ...blocks.flatMap(([content_block, ...deltas], index) => [
        { type: "content_block_start", index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ]),
      {
        type: "message_delta",
        delta: { stop_reason: isFirst ? "tool_use" : "end_turn" },
        usage: { output_tokens: 5 },
      },
      { type: "message_stop" },
    ];
    return streamSSE(c, async (stream) => {
      for (const event of events)
        await stream.writeSSE({ event: event.type, data: JSON.stringify(event) });
    });
  });
  const model = createAnthropic({ baseURL: await listen(app), apiKey: "key" })("claude-sonnet-4-5");
  const nap = task("nap", (ctx, { ms }) => ctx.sleep("nap", ms).then(() => "Slept"));
  const run = await inKit(
    async (ctx) =>
      streamText({
        ...(await durable(ctx, "agent", { model, ledgerTools: [nap] })),
        prompt: "Rest",
        stopWhen,
      }).text,
    { tools: [nap] },
  );
  await run.advance(1000);
  expect(await run.text()).toBe("Rested");
  expect(bodies).toHaveLength(2);
  expect(bodies[1].messages.slice(1)).toMatchObject([
    {
      content: [
        { type: "thinking", thinking: "I should wait", signature: "signed" },
        { type: "tool_use", input: { ms: 1000 } },
      ],
    },
    { content: [{ type: "tool_result", content: "Slept" }] },
  ]);
  expect((await run.show()).usage).toEqual({ modelCalls: 2, inputTokens: 40, outputTokens: 10 });
});
