// An agent whose model follows a script. It calls a tool of its own, one of another server, and one
// that needs approval.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { z } from "taskledger";
import { durable } from "taskledger/ai";
import { toss } from "./_parts.js";
import { AMOUNTS, serverOf } from "./_sizes.js";

const usage = { inputTokens: { total: 10 }, outputTokens: { total: 4 } };

/** No two replies are equal, so one that was asked for again shows in the later prompts. */
function scriptedModel(turns, { note, n }) {
  async function doGenerate({ prompt }) {
    const replies = prompt.filter(({ role }) => role === "assistant");
    for (const [index, { content }] of replies.entries())
      note("held", `agent:${index + 1}`, content);
    const results = prompt.flatMap(({ role, content }) => (role === "tool" ? content : []));
    if (results[0]) note("held", "agent:1.1-look", results[0].output);
    note("ran", `agent:${replies.length + 1}`);
    await delay(n % 100);
    toss(0.1);
    const calls = Object.entries(turns[replies.length] ?? {}).map(([toolName, input]) => ({
      type: "tool-call",
      toolCallId: randomUUID(),
      toolName,
      input: JSON.stringify(input),
    }));
    const [content, unified] = calls[0]
      ? [calls, "tool-calls"]
      : [[{ type: "text", text: `${results.length} results` }], "stop"];
    return { content, finishReason: { unified }, usage, warnings: [] };
  }

  async function doStream(request) {
    const { content, ...finish } = await doGenerate(request);
    const { text: delta } = content[0];
    const parts = delta
      ? [
          { type: "text-start", id: "0" },
          { type: "text-delta", id: "0", delta },
          { type: "text-end", id: "0" },
        ]
      : content;
    return { stream: ReadableStream.from([...parts, { type: "finish", ...finish }]) };
  }

  const names = { specificationVersion: "v4", provider: "chaos", modelId: "scripted" };
  return { ...names, supportedUrls: {}, doGenerate, doStream };
}

export async function agent(self) {
  const { ctx, note, n } = self;
  // Only the processes that run an agent spend the time to load it.
  const { generateText, stepCountIs, streamText } = await import("ai");
  const pay = `${serverOf(n)}_pay`;
  const turns = [{ look: {}, [pay]: { kind: "call", n, amount: AMOUNTS.large } }, { refund: {} }];
  const inputSchema = z.object({});
  const look = () => {
    note("ran", "agent:1.1-look");
    return randomUUID();
  };
  const options = {
    ...(await durable(ctx, "agent", {
      model: scriptedModel(turns, self),
      tools: {
        look: { inputSchema, execute: look },
        refund: { inputSchema, needsApproval: true, execute: () => note("made", "refund") },
      },
      ledgerTools: [pay],
      approvers: "finance",
      retry: { maxAttempts: 20, backoffMs: 10 },
    })),
    prompt: "Go",
    stopWhen: stepCountIs(5),
  };
  return (await (n % 7 < 3 ? streamText : generateText)(options)).text;
}
