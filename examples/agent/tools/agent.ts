import { createOpenAI } from "@ai-sdk/openai";
import { type ModelMessage, streamText } from "ai";
import { defineTask, NonRetryableError, type TaskContext, z } from "taskledger";
import { durable } from "taskledger/ai";
import { deleteFile, listFiles } from "./workspace.js";

const MAX_TURNS = 20;

// With no settings, this is the stand-in.
const model = createOpenAI({
  baseURL: process.env.OPENAI_BASE_URL || "http://127.0.0.1:4010/v1",
  apiKey: process.env.OPENAI_API_KEY || "none",
}).chat(process.env.OPENAI_MODEL || "stand-in");

export const agent = defineTask({
  name: "agent",
  description: "Looks after a folder. Steer it between turns with task_send.",
  input: z.object({
    prompt: z.string().min(1),
    idleMs: z.int().min(0).default(0).describe("How long to wait for a message before ending"),
  }),
  messages: z.object({ text: z.string().min(1) }),
  async handler({ prompt, idleMs }, ctx) {
    const agent = await durable(ctx, "agent", { model, ledgerTools: [listFiles, deleteFile] });
    // Every replay rebuilds this from stored replies, results and messages.
    const messages: ModelMessage[] = [{ role: "user", content: prompt }];

    for (let turn = 1; turn <= MAX_TURNS; turn++) {
      // One model call and its tool calls, so that the owner's messages can come in between.
      const reply = streamText({ ...agent, messages });
      messages.push(...(await reply.response).messages);
      const usedTools = (await reply.toolCalls).length > 0;

      const steering = await takeMessages(ctx, turn, usedTools ? 0 : idleMs);
      messages.push(...steering);
      if (usedTools || steering.length > 0) continue;

      const transcript = await ctx.attach("transcript.json", JSON.stringify(messages, null, 2));
      return { content: [{ type: "text", text: await reply.text }, transcript] };
    }
    throw new NonRetryableError(`The agent did not finish in ${MAX_TURNS} turns`);
  },
});

/** All the messages in the inbox, after waiting up to `waitMs` for the first. */
async function takeMessages(
  ctx: TaskContext<{ text: string }>,
  turn: number,
  waitMs: number,
): Promise<ModelMessage[]> {
  const taken: ModelMessage[] = [];
  for (;;) {
    const timeoutMs = taken.length === 0 ? waitMs : 0;
    const message = await ctx.receive(`message-${turn}-${taken.length}`, { timeoutMs });
    if (!message) return taken;
    taken.push({ role: "user", content: message.text });
  }
}
