import { z } from "zod";
import { LedgerError, messageOf, parseInput } from "../errors.js";
import { encodePayload } from "../task/payload.js";
import { identifier, scope } from "../text.js";
import { type ArgumentsOf, type ToolReference, toolReference } from "../tools/reference.js";
import { isDefinition, toTool } from "../tools/to-tool.js";
import { parseArguments, type Tools } from "../tools/tool.js";
import { readTiming, type Timing } from "./cron.js";

export interface ScheduleDefinition<Tool extends ToolReference = ToolReference> {
  name: string;
  /** Five fields, as in `0 3 * * *`, or six with seconds first. */
  cron: string;
  /** A name such as `Europe/Paris`. The default is UTC. */
  timeZone?: string;
  /** A task's definition, or its name. */
  tool: Tool;
  arguments?: ArgumentsOf<Tool>;
  /** The owner of its tasks. The default is `local`. */
  owner?: string;
  scopes?: string[];
  /** Whether a run starts while the previous one is unfinished. The default is "skip". */
  overlap?: "skip" | "allow";
}

/** A checked definition. */
export interface Schedule extends Timing {
  name: string;
  tool: string;
  /** As JSON. */
  arguments: string;
  owner: string;
  scopes: string[];
  overlap: "skip" | "allow";
}

// A global symbol, so that a definition is recognized whichever copy of this package made it.
const SCHEDULE = Symbol.for("taskledger.schedule");

// Hundreds of schedules start their tasks in one statement.
const MAX_ARGUMENT_BYTES = 64 * 1024;

const fields = z.strictObject({
  // It goes in the path of a URL.
  name: identifier.refine((name) => !/^\.\.?$/.test(name), "must not be . or .."),
  cron: z
    .string()
    .max(1000)
    .transform((cron) => cron.trim().replace(/\s+/g, " ")),
  timeZone: z.string().trim().max(255).default("UTC"),
  tool: toolReference,
  arguments: z.record(z.string(), z.unknown()).default({}),
  owner: identifier.default("local"),
  scopes: z.array(scope).default([]),
  overlap: z.enum(["skip", "allow"]).default("skip"),
});

/** Starts a task at set times. Export it from the tools folder, or give it to `openLedger`. */
export function defineSchedule<Tool extends ToolReference>(
  definition: ScheduleDefinition<Tool>,
): ScheduleDefinition<Tool> {
  return Object.assign({ [SCHEDULE]: true }, definition);
}

export function isSchedule(value: unknown): value is ScheduleDefinition {
  return typeof value === "object" && value !== null && SCHEDULE in value;
}

/** A tool that is not in `tools` may be served elsewhere. Its worker then checks the arguments. */
export async function toSchedule(definition: unknown, tools: Tools): Promise<Schedule> {
  const { name, tool: given } = Object(definition);
  const what = identifier.safeParse(name).success ? `schedule "${name}"` : "schedule";
  const checked = parseInput(fields, definition, what);
  try {
    readTiming(checked)(Date.now());
    const tool =
      tools.get(checked.tool as string) ?? (isDefinition(given) ? toTool(given) : undefined);
    if (tool && tool.kind !== "queued")
      throw new Error(`tool: no worker runs "${tool.name}". Use defineTask with a handler.`);

    const json = encodeArguments(checked.arguments);
    // As the worker will get them: a Date has become a string by then.
    if (tool) {
      await parseArguments(tool, JSON.parse(json)).catch((error: unknown) => {
        throw new Error(`arguments: ${messageOf(error)}`);
      });
    }
    return { ...checked, tool: checked.tool as string, arguments: json };
  } catch (error) {
    throw new LedgerError("invalid", `Invalid ${what}: ${messageOf(error)}`);
  }
}

function encodeArguments(args: object): string {
  const json = encodePayload(args, "arguments: they", Infinity) ?? "{}";
  if (Buffer.byteLength(json) <= MAX_ARGUMENT_BYTES) return json;
  throw new Error("arguments: they are over the limit of 64 KiB. Pass an id or a link instead.");
}

/** A schedule from code, with the file that it is in. */
export interface DeclaredSchedule extends Schedule {
  origin: string;
}

/** `found` maps each definition to its file. */
export async function toDeclared(
  found: Map<ScheduleDefinition, string>,
  tools: Tools,
): Promise<DeclaredSchedule[]> {
  const schedules = new Map<string, DeclaredSchedule>();
  for (const [definition, origin] of found) {
    try {
      const schedule = await toSchedule(definition, tools);
      const { name, tool } = schedule;
      const earlier = schedules.get(name)?.origin;
      if (earlier) throw new Error(`The schedule "${name}" is already defined in ${earlier}`);
      if (typeof definition.tool === "object" && !tools.get(tool))
        throw new Error(`Invalid schedule "${name}": tool: "${tool}" is not served. Export it.`);
      schedules.set(name, { ...schedule, origin });
    } catch (cause) {
      throw new LedgerError("invalid", `${origin}: ${messageOf(cause)}`, { cause });
    }
  }
  return [...schedules.values()];
}
