// Both versions of the SDK, each with a mock model that follows a script.
import * as ai7 from "ai";
import { MockLanguageModelV4 } from "ai/test";
import * as ai6 from "ai-6";
import { MockLanguageModelV3 } from "ai-6/test";
import { defineTask } from "taskledger";
import { testTask } from "taskledger/testing";
import { onTestFinished } from "vitest";

export const USAGE = {
  inputTokens: { total: 10, noCache: 7, cacheRead: 3 },
  outputTokens: { total: 4, text: 3, reasoning: 1 },
};

export const say = (text) => ({ type: "text", text });

/** Every call has the same id, as with some providers. */
export const use = (toolName, input = {}, toolCallId = "call_0") => ({
  type: "tool-call",
  toolCallId,
  toolName,
  input: JSON.stringify(input),
});

function partsOf(content) {
  return content.flatMap((part, index) => {
    if (part.type !== "text" && part.type !== "reasoning") return part;
    const { type, text, providerMetadata } = part;
    const id = `${index}`;
    return [
      { type: `${type}-start`, id },
      ...text.split(/(?= )/).map((delta) => ({ type: `${type}-delta`, id, delta })),
      { type: `${type}-end`, id, providerMetadata },
    ];
  });
}

/** `script` is the content of each turn, or a function of the request. `asked` has the requests. */
function scripted(Mock, { simulateReadableStream }, script) {
  const asked = [];
  async function reply(request) {
    asked.push(request);
    const turn = request.prompt.filter(({ role }) => role === "assistant").length;
    const content = await (Array.isArray(script) ? script[turn] : script(request, turn));
    const unified = content.some(({ type }) => type === "tool-call") ? "tool-calls" : "stop";
    const providerMetadata = { mock: { call: asked.length } };
    return { content, finishReason: { unified, raw: unified }, usage: USAGE, providerMetadata };
  }
  const model = new Mock({
    async doGenerate(request) {
      return { ...(await reply(request)), warnings: [], request: { body: request.prompt } };
    },
    async doStream(request) {
      const { content, ...finish } = await reply(request);
      const chunks = [...partsOf(content), { type: "finish", ...finish }];
      return { stream: simulateReadableStream({ chunks }), request: { body: request.prompt } };
    },
  });
  return Object.assign(model, { asked });
}

export const SDKS = [
  { version: 7, ai: ai7, Mock: MockLanguageModelV4 },
  { version: 6, ai: ai6, Mock: MockLanguageModelV3 },
].map((sdk) => ({ ...sdk, mock: (script) => scripted(sdk.Mock, sdk.ai, script) }));

export const [{ mock }] = SDKS;

/** What the model was told of the tool calls before this request. */
export function toolOutputs({ prompt }) {
  return prompt.flatMap(({ role, content }) =>
    role === "tool" ? content.map(({ output }) => output) : [],
  );
}

export const task = (name, handler, fields) =>
  defineTask({
    name,
    input: { type: "object" },
    ...fields,
    handler: (args, ctx) => handler(ctx, args),
  });

/** Runs a handler in the test kit, which replays it at every wait. */
export async function inKit(handler, options) {
  const run = await testTask(task("job", handler), {}, options);
  onTestFinished(() => run.close());
  return Object.assign(run, { text: async () => (await run.result()).content[0].text });
}
