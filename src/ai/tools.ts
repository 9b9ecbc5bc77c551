// Each call of the agent's own tools is a step, and `needsApproval` is a question before it.
import type { Tool, ToolSet } from "ai";
import { MisuseError } from "../replay/names.js";
import type { Agents } from "./agents.js";
import { type Packed, pack, unpack } from "./packed.js";

type Execute = NonNullable<Tool["execute"]>;
type Execution = Parameters<Execute>[1];

export function durableTools(
  agents: Agents,
  agent: string,
  tools: ToolSet,
  approvers: string | undefined,
): ToolSet {
  const wrap = (toolName: string, tool: Tool): Tool => {
    // The provider runs it, or the handler does after the SDK has returned.
    if (!tool?.execute) return tool;
    const execute = executeAs(agents, agent, toolName, async (name, input, execution) => {
      if (await needsApproval(agents, name, tool, input, execution))
        await approve(agents, name, { tool: toolName, input, approvers });
      const packed = await agents.ctx.step(name, ({ signal }) => {
        const abortSignal = AbortSignal.any([signal, ...[execution.abortSignal ?? []].flat()]);
        return failOnMisuse(agents, toolName, async () =>
          pack(await lastOf(tool.execute?.(input, { ...execution, abortSignal }))),
        );
      });
      return unpack(packed as Packed);
    });
    return { ...tool, needsApproval: undefined, execute } as Tool;
  };
  return Object.fromEntries(Object.entries(tools).map(([key, tool]) => [key, wrap(key, tool)]));
}

/** An `execute` that gives each call its name in the journal. */
export function executeAs(
  agents: Agents,
  agent: string,
  toolName: string,
  work: (name: string, input: unknown, execution: Execution) => Promise<unknown>,
): Execute {
  return (input, execution) => {
    const call = { toolName, toolCallId: execution.toolCallId };
    const { toolCalls } = agents;
    const name = toolCalls.take(call) ?? toolCalls.nameByContent(agents.nameOf(agent), call, input);
    return failOnMisuse(agents, toolName, () => work(name, input, execution));
  };
}

/** The SDK hands every error to the model, which can do nothing about a mistake in the code. */
async function failOnMisuse<Value>(
  agents: Agents,
  toolName: string,
  work: () => Promise<Value>,
): Promise<Value> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof MisuseError)) throw error;
    return agents.refuse(
      `The agent's tool "${toolName}" cannot run. ${error.message} A tool that waits must be a task, named in ledgerTools, and its agent must not be inside a step.`,
    );
  }
}

/** A generator's earlier values are only previews. */
async function lastOf(returned: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (const value of returned as AsyncIterable<unknown>) last = value;
  return last;
}

/** What an earlier run has asked, or has run without asking, stands whatever the code says now. */
async function needsApproval(
  { ctx, stored }: Agents,
  name: string,
  tool: Tool,
  input: unknown,
  execution: Execution,
): Promise<boolean> {
  const { needsApproval: rule } = tool;
  const check = `${name}:check`;
  const wasAsked = stored.has(`${name}:approval`);
  if (!stored.has(check) && (wasAsked || stored.has(name))) return wasAsked;
  if (!stored.has(check) && typeof rule !== "function") return Boolean(rule);
  return ctx.step(check, async () =>
    Boolean(typeof rule === "function" ? await rule.call(tool, input, execution) : rule),
  );
}

async function approve(
  { ctx }: Agents,
  name: string,
  { tool, input, approvers }: { tool: string; input: unknown; approvers: string | undefined },
): Promise<void> {
  const reply = await ctx.elicit(`${name}:approval`, {
    message: `Let the agent call ${tool} with these arguments?\n${JSON.stringify(input, null, 2)}`,
    schema: { type: "object", properties: {} },
    approvers,
  });
  if (reply.action !== "accept")
    throw new Error(`The call was declined by ${reply.by}, so it was not made.`);
}
