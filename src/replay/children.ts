import { z } from "zod";
import {
  type ChildOutcome,
  type Children,
  readOutcomes,
  startChildren,
} from "../children/store.js";
import { TaskFailedError } from "../children/task-failed.js";
import { LedgerError, messageOf, NonRetryableError } from "../errors.js";
import { encodePayload } from "../task/payload.js";
import { nameOfTool, type ToolReference } from "../tools/reference.js";
import { parseArguments } from "../tools/tool.js";
import { toTraceparent } from "../traces.js";
import { decode, type Finished } from "./call.js";
import { failureOf } from "./failure.js";
import type { Run } from "./run.js";
import type { Entry } from "./store.js";

const MAX_CHILDREN = 100_000;
const MAX_ARGUMENT_BYTES = 128 * 2 ** 20;

const mapOptions = z
  .strictObject({ concurrency: z.int32().min(1), settled: z.boolean() })
  .partial();

type Request = Omit<Children, "arguments"> & { items: readonly unknown[] };

export function call(run: Run, name: string, tool: ToolReference, args: unknown): Promise<unknown> {
  const request: Request = { name, mode: "call", tool: toolName(run, name, tool), items: [args] };
  return children(run, request, async (entry) => (await resultsOf(run, request, entry))[0]);
}

export function start(
  run: Run,
  name: string,
  tool: ToolReference,
  args: unknown,
): Promise<unknown> {
  return children(
    run,
    { name, mode: "start", tool: toolName(run, name, tool), items: [args] },
    decode,
  );
}

export function map(
  run: Run,
  name: string,
  tool: ToolReference,
  items: readonly unknown[],
  options: unknown = {},
): Promise<unknown> {
  const { concurrency, settled } = run.checkOptions(mapOptions, options, `map "${name}"`);
  if (!Array.isArray(items)) run.refuse(`The map "${name}" needs an array of arguments.`);
  if (items.length > MAX_CHILDREN) {
    run.refuse(
      `The map "${name}" has ${items.length} items, over the limit of ${MAX_CHILDREN} children. Give each child several, or map in rounds.`,
    );
  }
  const mode = settled ? "settled" : "map";
  const request: Request = {
    name,
    mode,
    tool: toolName(run, name, tool),
    items: [...items],
    concurrency,
  };
  return children(run, request, (entry) => resultsOf(run, request, entry));
}

function toolName(run: Run, name: string, tool: ToolReference): string {
  return nameOfTool(tool) ?? run.refuse(`The child "${name}" needs a task's definition or name.`);
}

function children(run: Run, request: Request, read: (entry: Entry) => unknown): Promise<unknown> {
  const { name, mode } = request;
  const open = (): Promise<Finished | undefined> =>
    make(run, request).then(
      () => undefined,
      (error) => failureOf(name, new NonRetryableError(messageOf(error)), 1),
    );
  return run.call({ kind: "children", name, open, read, final: true, detached: mode === "start" });
}

/** Creates the children. If any is refused, it creates none and rejects with the reason. */
async function make(run: Run, { items, ...request }: Request): Promise<void> {
  const { attempt, host } = run;
  // If only other workers serve the tool, they check the arguments.
  const tool = host.tools.get(request.tool);
  const encoded: string[] = [];
  let bytes = 0;
  for (const [index, item = {}] of items.entries()) {
    try {
      const json = encodePayload(item, "It", host.settings.maxResultSize);
      if (!json?.startsWith("{")) throw new Error("The arguments of a task must be an object");
      if (tool) await parseArguments(tool, JSON.parse(json));
      encoded.push(json);
      bytes += json.length;
    } catch (error) {
      throw new Error(`${describe(request, index)} is refused. ${messageOf(error)}`);
    }
    if (bytes > MAX_ARGUMENT_BYTES) {
      throw new Error(
        `The arguments of the map "${request.name}" are over the limit of ${MAX_ARGUMENT_BYTES} bytes in all.`,
      );
    }
  }

  const traceparent = toTraceparent(attempt.span?.spanContext()) ?? attempt.task.extra?.traceparent;
  const wanted = { ...request, arguments: encoded, traceparent };
  const outcome = await attempt.persist(() =>
    startChildren(host.db, attempt, wanted).catch((error) => {
      if (error instanceof LedgerError && ["invalid", "limit"].includes(error.kind)) return error;
      throw error;
    }),
  );
  if (outcome !== true) throw outcome;
}

/** The entry's value is the index of the child whose failure ended the wait, or a call's small result. */
async function resultsOf(run: Run, request: Request, entry: Entry): Promise<unknown[]> {
  const { attempt, host } = run;
  const value = decode(entry) as number | object | undefined;
  if (typeof value === "object") return [value];
  const range: [number, number] = [value ?? 0, value ?? request.items.length - 1];
  const outcomes = await attempt.persist(() =>
    readOutcomes(host.db, attempt.id, entry.name, range),
  );
  return outcomes.map((outcome) => {
    const reason = outcome.failure === null ? undefined : errorOf(request, outcome);
    if (request.mode === "settled") {
      return reason
        ? { status: "rejected", reason }
        : { status: "fulfilled", value: outcome.result };
    }
    if (reason) throw reason;
    return outcome.result;
  });
}

// Each level of a tree would add this prefix to the message, until the cause was cut off its end.
const OPENING = /^(The child|Item \d+ of the map) ".*?" \(\S+\) (failed|was cancelled): /;

function errorOf(request: Request, { index, childId, status, failure }: ChildOutcome): Error {
  const how = status === "cancelled" ? "was cancelled" : "failed";
  const message = `${describe(request, index)} (${request.tool}) ${how}: ${failure?.replace(OPENING, "")}`;
  return new TaskFailedError(message, childId, status);
}

function describe({ name, mode }: Pick<Request, "name" | "mode">, index: number): string {
  return mode === "call" || mode === "start"
    ? `The child "${name}"`
    : `Item ${index} of the map "${name}"`;
}
