import { z } from "zod";
import { EVENT_NAMES } from "../db/schema/subscriptions.js";
import { LedgerError, messageOf, parseInput } from "../errors.js";
import { identifier, scope } from "../text.js";
import { type ToolReference, toolReference } from "../tools/reference.js";
import type { Tool, Tools } from "../tools/tool.js";
import type { EventData, EventName } from "./event.js";

export interface HookDefinition {
  name: string;
  on: EventName;
  /** A task's definition, or its name. Its arguments are `HookArguments`. */
  tool: ToolReference;
  /** The owner of its tasks. The default is `local`. */
  owner?: string;
  scopes?: string[];
}

export interface HookArguments extends EventData {
  /** The approvers' inbox for `approval.requested`, and otherwise the owner's page. */
  url: string;
}

/** A checked definition, with the file that it is in. */
export interface Hook {
  name: string;
  event: EventName;
  tool: string;
  owner: string;
  scopes: string[];
  origin: string;
}

// A global symbol, so that a definition is recognized whichever copy of this package made it.
const HOOK = Symbol.for("taskledger.hook");

const ARGUMENTS: (keyof HookArguments)[] = ["taskId", "tool", "owner", "status", "url"];

const fields = z.strictObject({
  name: identifier,
  on: z.enum(EVENT_NAMES),
  tool: toolReference,
  owner: identifier.default("local"),
  scopes: z.array(scope).default([]),
});

/** Starts a task for each event. Export it from the tools folder, or give it to `openLedger`. */
export function defineHook(definition: HookDefinition): HookDefinition {
  return Object.assign({ [HOOK]: true }, definition);
}

export function isHook(value: unknown): value is HookDefinition {
  return typeof value === "object" && value !== null && HOOK in value;
}

/** `found` maps each definition to its file. A tool that is given by name may be served elsewhere. */
export function toHooks(found: Map<HookDefinition, string>, tools: Tools): Hook[] {
  const hooks = new Map<string, Hook>();
  for (const [definition, origin] of found) {
    const what = typeof definition.name === "string" ? `hook "${definition.name}"` : "hook";
    let hook: Hook;
    try {
      const { on, tool, ...rest } = parseInput(fields, definition, what);
      hook = { ...rest, event: on, tool: tool as string, origin };
    } catch (cause) {
      throw new LedgerError("invalid", `${origin}: ${messageOf(cause)}`, { cause });
    }
    const earlier = hooks.get(hook.name)?.origin;
    if (earlier) throw invalidHook(hook, `it is already defined in ${earlier}`);
    const tool = tools.get(hook.tool);
    if (tool) checkTool(hook, tool);
    else if (typeof definition.tool === "object")
      throw invalidHook(hook, `tool: "${hook.tool}" is not served. Export it.`);
    hooks.set(hook.name, hook);
  }
  return [...hooks.values()];
}

/** Refuses a tool that no worker runs, or whose schema does not accept a hook's arguments. */
export function checkTool(hook: Hook, tool: Tool): void {
  if (tool.kind !== "queued")
    throw invalidHook(hook, `tool: no worker runs "${tool.name}". Use defineTask with a handler.`);
  const { required = [], properties = {}, additionalProperties } = tool.listing.inputSchema;
  const needed = required.find((name) => !(ARGUMENTS as string[]).includes(name));
  const refused = additionalProperties === false && ARGUMENTS.find((name) => !(name in properties));
  if (needed || refused) {
    const misfit = needed ? `requires "${needed}"` : `does not take "${refused}"`;
    throw invalidHook(
      hook,
      `tool: "${tool.name}" ${misfit}, and a hook's arguments are ${ARGUMENTS.join(", ")}.`,
    );
  }
}

export function invalidHook({ origin, name }: Hook, cause: string): LedgerError {
  return new LedgerError("invalid", `${origin}: Invalid hook "${name}": ${cause}`);
}
