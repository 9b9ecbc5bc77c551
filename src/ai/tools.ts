// Each call of the agent's own tools is a step, and `needsApproval` is a question before it.
import type { Tool, ToolSet } from "ai";
import { callForm, isYes } from "../questions/call.js";
import { MisuseError, WaitInStepError } from "../replay/names.js";
import type { Answer } from "../task/question.js";
import type { Agents } from "./agents.js";
import { isSame, type Packed, pack, unpack } from "./packed.js";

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
    const execute = executeAs(agents, agent, toolName, async (name, given, execution) => {
      const checked = await check(agents, name, tool, given, execution);
      const input = checked ? asChecked(given, checked.input) : given;
      if (checked?.needsApproval) await approve(agents, name, { tool: toolName, input, approvers });
      const packed = await agents.ctx.step(name, (step) => {
        let signal: AbortSignal | undefined;
        const options = {
          ...execution,
          // A getter, since a step that reads its signal is assumed to honour it.
          get abortSignal() {
            signal ??= AbortSignal.any([step.signal, ...[execution.abortSignal ?? []].flat()]);
            return signal;
          },
        };
        return failOnMisuse(agents, toolName, async () =>
          pack(await lastOf(tool.execute?.(input, options))),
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
    const call = { toolName, toolCallId: execution.toolCallId, input };
    const { toolCalls } = agents;
    const asked = toolCalls.take(agent, call);
    if (asked?.problem) return Promise.reject(new Error(asked.problem));
    const name = asked?.name ?? toolCalls.nameByContent(agents.nameOf(agent), call);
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
    const remedy =
      error instanceof WaitInStepError
        ? " A tool that waits must be a task, named in ledgerTools, and its agent must not be inside a step."
        : "";
    return agents.refuse(`The agent's tool "${toolName}" cannot run. ${error.message}${remedy}`);
  }
}

/** A generator's earlier values are only previews. */
async function lastOf(returned: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (const value of returned as AsyncIterable<unknown>) last = value;
  return last;
}

/**
 * What an earlier run has decided stands, whatever the code says now. The input is stored with it:
 * a default, a transform or a repair may give another in each run.
 */
async function check(
  { ctx, stored }: Agents,
  name: string,
  tool: Tool,
  input: unknown,
  execution: Execution,
): Promise<{ needsApproval: boolean; input: unknown } | undefined> {
  const { needsApproval: rule } = tool;
  const step = `${name}:check`;
  if (!stored.has(step) && (!rule || stored.has(name))) return undefined;
  const packed = await ctx.step(step, async () => {
    const isNeeded = typeof rule === "function" ? await rule.call(tool, input, execution) : rule;
    return pack({ needsApproval: Boolean(isNeeded), input });
  });
  return unpack(packed as Packed);
}

/**
 * The stored input, reusing this run's values where they are equal, so that they keep their
 * classes.
 */
function asChecked(given: unknown, stored: unknown): unknown {
  if (isSame(given, stored)) return given;
  const below = (each: unknown, key: string | number): unknown =>
    asChecked(Object(given)[key], each);
  if (Array.isArray(stored)) return stored.map(below);
  if (Object(stored).constructor !== Object || !stored) return stored;
  return Object.fromEntries(Object.entries(stored).map(([key, each]) => [key, below(each, key)]));
}

async function approve(
  { ctx }: Agents,
  name: string,
  { tool, input, approvers }: { tool: string; input: unknown; approvers: string | undefined },
): Promise<void> {
  const form = callForm(`Let the agent call ${tool}?`, pack(input).value ?? {});
  const reply = await ctx.elicit(`${name}:approval`, { ...form, approvers });
  if (!isYes(reply as Answer))
    throw new Error(`The call was declined by ${reply.by}, so it was not made.`);
}
