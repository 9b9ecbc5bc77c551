// Nothing here imports `ai` at the top level, apart from its types. The project's own copy may be
// out of our reach, as it is from a global install or from the image.
import type { LanguageModel, Tool, ToolSet, wrapLanguageModel } from "ai";
import { z } from "zod";
import { runOf } from "../replay/context.js";
import { tries } from "../replay/step-options.js";
import { identifier, scope } from "../text.js";
import type { StepOptions, TaskContext } from "../tools/context.js";
import { type ToolReference, toolReference } from "../tools/reference.js";
import { Agents } from "./agents.js";
import { ledgerTools } from "./ledger-tools.js";
import { durableModel } from "./model.js";
import type { Model } from "./reply.js";
import { durableTools } from "./tools.js";

/** `retry` and `timeoutMs` are those of each model call. It gets five tries by default. */
export interface DurableOptions<Tools extends ToolSet = ToolSet> extends StepOptions {
  model: LanguageModel;
  /** Each tool call is a step. */
  tools?: Tools;
  /** Tasks, by name or definition. `*` stands for any text. Each call is a child task. */
  ledgerTools?: readonly ToolReference[];
  /** The scope of those who answer a tool's `needsApproval`. Without it, the task's owner does. */
  approvers?: string;
  /** False keeps streamed text out of the task's output. */
  emit?: boolean;
}

export interface Durable<Tools extends ToolSet = ToolSet> {
  model: Parameters<typeof wrapLanguageModel>[0]["model"];
  tools: Tools;
}

const isModel = (given: unknown): boolean =>
  typeof given === "string" || typeof Object(given).doGenerate === "function";

const durableOptions = tries.extend({
  model: z.custom<Model | string>(isModel, "expected a language model of the AI SDK, or its id"),
  tools: z.record(z.string(), z.custom<ToolSet[string]>()).default({}),
  ledgerTools: z.array(toolReference.pipe(identifier)).default([]),
  approvers: scope.optional(),
  emit: z.boolean().default(true),
});

/** A model and tools for `generateText`, `streamText` or an agent, whose calls survive a replay. */
export function durable<Tools extends ToolSet = Record<never, never>>(
  ctx: Pick<TaskContext, "step" | "call" | "elicit" | "emit">,
  name: string,
  options: DurableOptions<Tools> & { ledgerTools?: undefined },
): Promise<Durable<Tools>>;
export function durable<Tools extends ToolSet = Record<never, never>>(
  ctx: Pick<TaskContext, "step" | "call" | "elicit" | "emit">,
  name: string,
  options: DurableOptions<Tools>,
): Promise<Durable<Tools & Record<string & {}, Tool<never, never>>>>;
export async function durable(ctx: object, name: string, given: unknown): Promise<Durable> {
  const run = runOf(ctx);
  if (!run) throw new TypeError("durable() takes the ctx of a handler of defineTask, first.");
  try {
    run.checkOptions(identifier, name, "name that durable() takes second");
    const options = run.checkOptions(durableOptions, given, `agent "${name}"`);
    const agents = await Agents.of(ctx as TaskContext, run);
    const model = await run.hold(resolveModel(options.model));
    const own = durableTools(agents, name, options.tools, options.approvers);
    const children = await ledgerTools(agents, name, options.ledgerTools, model);
    const twice = Object.keys(children).find((each) => Object.hasOwn(own, each));
    if (twice) run.refuse(`The agent "${name}" has "${twice}" in both tools and ledgerTools.`);
    const tools = { ...own, ...children };
    for (const each of Object.keys(tools)) agents.toolNames.add(each);
    return { model: durableModel(agents, name, model, options), tools };
  } catch (error) {
    return run.rejected(error);
  }
}

/** An id is looked up as the SDK itself would. */
async function resolveModel(model: Model | string): Promise<Model> {
  if (typeof model !== "string") return model;
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? (await import("ai")).gateway;
  return provider.languageModel(model) as Model;
}
