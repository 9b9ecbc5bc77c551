import { generateText, stepCountIs, tool } from "ai";
import { durable } from "../../dist/ai/index.js";
import { defineTask, openLedger, z } from "../../dist/index.js";
import { median, report } from "../harness.js";

const TEXT = "word ".repeat(100);
const USAGE = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

/** Answers at once, with 500 bytes and a tool call. Its request holds the prompt, as a provider's does. */
const model = {
  specificationVersion: "v4",
  provider: "bench",
  modelId: "instant",
  supportedUrls: {},
  doGenerate: async ({ prompt }) => ({
    content: [
      { type: "text", text: TEXT },
      { type: "tool-call", toolCallId: `call_${prompt.length}`, toolName: "look", input: "{}" },
    ],
    finishReason: { unified: "tool-calls", raw: "tool_calls" },
    usage: USAGE,
    warnings: [],
    request: { body: prompt },
  }),
};

const tools = { look: tool({ inputSchema: z.object({}), execute: () => TEXT }) };
const look = defineTask({ name: "look", input: z.object({}), handler: () => TEXT });

async function converse(agent, turns) {
  const { steps } = await generateText({ ...agent, prompt: "Go", stopWhen: stepCountIs(turns) });
  if (steps.length !== turns) throw new Error(`The agent ended after ${steps.length} turns`);
}

/** The milliseconds inside durable calls. The rest of a turn is the SDK's work on the prompt. */
let insideMs = 0;

const timed =
  (call) =>
  async (...args) => {
    const started = performance.now();
    const value = await call(...args);
    insideMs += performance.now() - started;
    return value;
  };

const talker = defineTask({
  name: "talker",
  input: z.object({ turns: z.int(), asChildren: z.boolean() }),
  async handler({ turns, asChildren }, ctx) {
    const given = asChildren ? { ledgerTools: [look] } : { tools };
    const agent = await durable(ctx, "agent", { model, ...given });
    agent.model.doGenerate = timed(agent.model.doGenerate);
    agent.tools.look.execute = timed(agent.tools.look.execute);
    await converse(agent, turns);
  },
});

async function seconds(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

export async function agent(harness) {
  const { url, sql } = await harness.database();
  const ledger = await openLedger({ databaseUrl: url, tools: [talker, look], logLevel: "error" });
  harness.defer(() => ledger.close());
  await ledger.startWorker();

  const bytes = {};
  const inside = {};
  const contenders = {};
  for (const turns of [100, 1000]) {
    contenders[`the SDK alone, ${turns}`] = () => seconds(() => converse({ model, tools }, turns));
    for (const kind of ["steps", "children"]) {
      inside[`${kind}, ${turns}`] = [];
      contenders[`${kind}, ${turns}`] = async () => {
        insideMs = 0;
        const id = await ledger.submit("talker", { turns, asChildren: kind === "children" });
        const took = await seconds(() => ledger.wait(id));
        const [{ status, size }] = await sql`
          select status, (select sum(octet_length(s::text))::float8 from taskledger.task_steps s
            where s.task_id = t.id) as size
          from taskledger.tasks t where id = ${id}`;
        if (status !== "completed") throw new Error(`The agent has ${status}`);
        bytes[`${kind}, ${turns}`] = size;
        inside[`${kind}, ${turns}`].push(insideMs);
        return took;
      };
    }
  }
  const took = await harness.interleave("s", contenders);
  console.log(`  bytes in task_steps: ${JSON.stringify(bytes)}`);
  for (const kind of ["steps", "children"]) {
    const own = (turns) => took[`${kind}, ${turns}`] - took[`the SDK alone, ${turns}`];
    const target = { atMost: 13 };
    report(
      `${kind}: bytes of ten times the turns`,
      bytes[`${kind}, 1000`] / bytes[`${kind}, 100`],
      target,
    );
    const [few, many] = [100, 1000].map((turns) => median(inside[`${kind}, ${turns}`]));
    report(`${kind}: their time inside durable calls`, many / few, target);
    report(`${kind}: their time, less that of the SDK alone`, own(1000) / own(100), target);
  }
}
