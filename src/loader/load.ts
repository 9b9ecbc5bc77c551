import { dirname } from "node:path";
import { LedgerError, messageOf } from "../errors.js";
import { type Hook, type HookDefinition, isHook, toHooks } from "../events/define-hook.js";
import type { Log } from "../log.js";
import {
  type DeclaredSchedule,
  isSchedule,
  type ScheduleDefinition,
  toDeclared,
} from "../schedules/define.js";
import { findGroupConflict } from "../tools/policy.js";
import { nameOfTool } from "../tools/reference.js";
import { type Definition, toTool } from "../tools/to-tool.js";
import type { Tool, Tools } from "../tools/tool.js";
import { findDefinitions, findExports } from "./find-definitions.js";
import { moduleFiles } from "./module-files.js";
import type { Imported } from "./project.js";

/** Imported lazily: a program without a tools folder does not need tsx. */
const loader = () => import("./project.js");

/** Imports a file as the tools are imported, so that they share the modules they both import. */
export async function importModule(file: string): Promise<Imported["exports"]> {
  const [module] = await (await loader()).importFiles(dirname(file), [file]);
  return module?.exports ?? {};
}

/** A folder of modules, or the definitions themselves. */
export type ToolSource = string | readonly (Definition | ScheduleDefinition | HookDefinition)[];

export interface LoadedTools extends Tools {
  schedules?: DeclaredSchedule[];
  hooks?: Hook[];
}

/** Each definition, with where it is from. */
interface Found {
  found: Map<Definition, string>;
  schedules: Map<ScheduleDefinition, string>;
  hooks: Map<HookDefinition, string>;
}

export async function loadTools(source: ToolSource, log?: Log): Promise<LoadedTools> {
  const { found, schedules, hooks } =
    typeof source === "string" ? await definitionsUnder(source, log) : definitionsIn(source);

  const tools = new Map<string, Tool>();
  const origins = new Map<string, string>();
  for (const [definition, origin] of found) {
    try {
      const tool = toTool(definition);
      const earlier = origins.get(tool.name);
      if (earlier) throw new Error(`The tool "${tool.name}" is already defined in ${earlier}`);
      origins.set(tool.name, origin);
      tools.set(tool.name, tool);
    } catch (cause) {
      throw new LedgerError("invalid", `${origin}: ${messageOf(cause)}`, { cause });
    }
  }
  const conflict = findGroupConflict(tools.values());
  if (conflict)
    throw new LedgerError("invalid", `${origins.get(conflict.tool.name)}: ${conflict.message}`);
  for (const [definition, origin] of found) {
    const alert = "onFailure" in definition && definition.onFailure;
    // A tool that is given by name may be served by another process, so it is not checked.
    if (typeof alert !== "object" || tools.get(nameOfTool(alert) ?? "")?.kind === "queued")
      continue;
    throw new LedgerError(
      "invalid",
      `${origin}: onFailure: "${nameOfTool(alert)}" is not a task that is served. Define it with defineTask and a handler, and export it.`,
    );
  }
  return Object.assign(tools, {
    schedules: await toDeclared(schedules, tools),
    hooks: toHooks(hooks, tools),
  });
}

function definitionsIn(list: Exclude<ToolSource, string>): Found {
  const { found, schedules, hooks }: Found = {
    found: new Map(),
    schedules: new Map(),
    hooks: new Map(),
  };
  for (const [index, definition] of list.entries()) {
    if (isSchedule(definition)) schedules.set(definition, `tools[${index}]`);
    else if (isHook(definition)) hooks.set(definition, `tools[${index}]`);
    else found.set(definition, `tools[${index}]`);
  }
  return { found, schedules, hooks };
}

async function definitionsUnder(folder: string, log?: Log): Promise<Found> {
  const files = await moduleFiles(folder).catch((error: unknown) => {
    throw new LedgerError(
      "invalid",
      `Cannot read the tools folder (${messageOf(error)}). \`taskledger init\` makes one.`,
    );
  });
  const modules = await (await loader()).importFiles(folder, files, log);
  const found = findDefinitions(modules, log);
  const [schedules, hooks] = [findExports(modules, isSchedule), findExports(modules, isHook)];
  if (found.size + schedules.size + hooks.size > 0) return { found, schedules, hooks };
  throw new LedgerError(
    "invalid",
    `No module in ${folder} exports a tool. Export what defineTask or defineTool returns.`,
  );
}
