// A plain call that waits for a task: the one that it starts, joins or comes back to.

import type { ProgressToken } from "@modelcontextprotocol/sdk/types.js";
import type { Task } from "../task/task.js";
import type { TaskTool, Tool } from "../tools/tool.js";
import { normalize } from "../tools/unique.js";
import { LONGEST_TIMER_MS } from "../units.js";
import type { Modes } from "./askable.js";
import { withPageLink } from "./page-link.js";
import { progressSender } from "./progress.js";
import { awaitResult, type Forms, type Outcome } from "./receipt.js";
import type { NewTask } from "./records.js";
import type { TrackedCall } from "./repeats.js";
import type { McpRequest, Service } from "./request.js";
import { RpcError } from "./rpc.js";
import type { Stream } from "./stream.js";

const RECEIPT_BEFORE_EXPIRY_MS = 1000;

export interface Call {
  tool: Tool;
  progressToken: ProgressToken | undefined;
  request: NewTask;
  showsStatus?: boolean;
  modes?: Modes;
  /** On the 2025 wire. `requestKey` is the call's key among cancelled requests. */
  session?: { key: string; requestKey(): string | undefined };
  /** How a plain call asks a question, on the 2025 wire and on the 2026 wire. */
  formsOn?(stream: Stream): Forms;
  nextRound?(task: Task, hold: Hold): object | undefined;
  /** Set if an equal call has taken over its task. This call then starts a new one. */
  lost?: Hold;
}

/** A call's task, and whether the call started or joined it. */
export interface Hold {
  id: string;
  joined: boolean;
  /** How many calls had joined the task by then. */
  turn: number;
}

/** What an inline tool returns to have its call wait for a task, as the task's own call would. */
export class AwaitTask {
  constructor(readonly task: Task) {}
}

export function startAndWait(
  service: Service,
  call: Call & { tool: TaskTool },
  args: unknown,
  incoming: McpRequest,
): Promise<object> {
  const { tasks } = service;
  const { tool, request, lost } = call;
  // A client may send the same retry twice.
  const idempotencyKey = lost ? `after turn ${lost.turn} at ${lost.id}` : request.idempotencyKey;
  return tracking(service, call, incoming, async (tracked) => {
    const found = await tracked?.join(
      { ...request, normalized: await normalize(tool, request.arguments, args) },
      lost !== undefined,
    );
    if (found && "joined" in found) {
      const task = await tasks.get(found.joined, incoming.caller, true);
      return awaitTask(service, call, incoming, task, { joined: true, turn: found.turn });
    }
    const start = { ...request, idempotencyKey, call: found?.noted };
    const { task, created } = await tasks.start(tool, args, start);
    if (created) tracked?.made(task.id);
    // With an idempotency key, the caller asked for the same answer as before.
    const joined = !created && idempotencyKey === undefined;
    return awaitTask(service, call, incoming, task, { joined, turn: 0 });
  });
}

/**
 * For a later round of a call. Between rounds the call looks abandoned, so an equal call may take
 * its task. If one has, the two were concurrent calls and not a repeat, so this returns undefined.
 */
export function waitAgain(
  service: Service,
  call: Call,
  hold: Hold,
  incoming: McpRequest,
  storeAnswers: () => Promise<void>,
): Promise<object | undefined> {
  const { tool } = call;
  const shares = tool.kind === "queued" && tool.policy.uniquePath !== undefined;
  return tracking<object | undefined>(service, call, incoming, async (tracked) => {
    const { id } = await service.tasks.get(hold.id, incoming.caller, false);
    if (tracked && !(await tracked.resume(id, hold.turn)) && !shares)
      return { response: undefined, isResult: false };
    await storeAnswers();
    const task = await service.tasks.get(id, incoming.caller, true);
    return awaitTask(service, call, incoming, task, hold);
  });
}

/** Tracks the call while `wait` runs. `tracked` is undefined if repeats do not apply to it. */
async function tracking<Sent>(
  { repeats, auth }: Service,
  { tool, request, session }: Call,
  incoming: McpRequest,
  wait: (tracked: TrackedCall | undefined) => Promise<Outcome<Sent>>,
): Promise<Sent> {
  const { caller, signal } = incoming;
  // Opened first, so that a call over the stream limit creates no task.
  const stream = incoming.stream();
  const joins = tool.kind !== "inline" && tool.joinsRepeats && request.idempotencyKey === undefined;
  // With authentication off, strangers share one owner, and must not get each other's tasks.
  const party = auth.anonymous ? session?.key : caller.owner;
  const tracked =
    joins && party !== undefined
      ? repeats?.track(tool.name, caller.owner, { party, request: session?.requestKey(), signal })
      : undefined;
  let outcome: Outcome<Sent> | undefined;
  try {
    outcome = await wait(tracked);
    if (outcome.response instanceof RpcError) throw outcome.response;
    return outcome.response;
  } finally {
    const cut = stream.signal.aborted || signal.aborted;
    await tracked?.end(outcome?.isResult ? "result" : cut ? "cut" : "answered");
  }
}

/** Holds the call open until its task has a result, or something else is due. */
export function awaitTask(
  service: Service,
  call: Call,
  incoming: McpRequest,
  task: Task,
  { joined, turn }: Omit<Hold, "id"> = { joined: false, turn: 0 },
): Promise<Outcome> {
  const stream = holdOpen(service, incoming);
  const report = progressSender(() => stream, call.progressToken);
  const { builtinTools, callWait } = service.settings;
  const { nextRound } = call;
  return awaitResult(service.tasks, task, incoming.caller, {
    signal: stream.signal,
    // A receipt is useless without task_wait, so then the call waits to the end.
    waitMs: builtinTools ? callWait : undefined,
    onChange: (changed) =>
      report({ ...changed, message: withPageLink(changed, incoming).statusMessage }),
    joined,
    pageOf: incoming.pageOf,
    showsStatus: call.showsStatus,
    forwardsErrors: call.tool.kind !== "inline",
    forms: call.formsOn?.(stream),
    nextRound: nextRound && ((asking) => nextRound(asking, { id: task.id, joined, turn })),
    modes: call.modes,
  });
}

/** Opens a waiting call's stream. It aborts before the token expires, in time for a receipt. */
function holdOpen({ settings }: Service, incoming: McpRequest): Stream {
  const stream = incoming.stream();
  const leftMs =
    (incoming.expiresAt ?? Number.POSITIVE_INFINITY) - Date.now() - RECEIPT_BEFORE_EXPIRY_MS;
  if (settings.builtinTools && leftMs < LONGEST_TIMER_MS && !stream.signal.aborted) {
    const timer = setTimeout(() => stream.interrupt(), Math.max(leftMs, 0));
    stream.signal.addEventListener("abort", () => clearTimeout(timer));
  }
  return stream;
}
