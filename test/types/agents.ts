import { generateText, type LanguageModel, streamText, ToolLoopAgent, tool } from "ai";
import { defineTask, z } from "taskledger";
import { durable } from "taskledger/ai";

declare const model: LanguageModel;

const lookUp = tool({
  inputSchema: z.object({ id: z.string() }),
  execute: async ({ id }) => ({ total: id.length }),
});

export default defineTask({
  name: "support",
  input: z.object({ prompt: z.string() }),
  messages: z.object({ text: z.string() }),
  async handler({ prompt }, ctx) {
    const own = await durable(ctx, "own", { model, tools: { lookUp } });
    const { staticToolResults } = await generateText({ ...own, prompt });
    const total: number | undefined = staticToolResults[0]?.output.total;
    // @ts-expect-error it has no such tool
    streamText({ ...own, prompt, activeTools: ["refund"] });

    const all = await durable(ctx, "all", { model, tools: { lookUp }, ledgerTools: ["refund"] });
    streamText({ ...all, prompt, activeTools: ["refund"] });
    for (const result of (await generateText({ ...all, prompt })).toolResults) {
      // @ts-expect-error its own tools keep their types
      if (!result.dynamic && result.toolName === "lookUp") result.output.total satisfies string;
    }
    await generateText({ ...(await durable(ctx, "bare", { model: "acme/small" })), prompt });
    return `${total} ${(await new ToolLoopAgent(all).generate({ prompt })).text}`;
  },
});
