// For clients without task support: the result if it comes soon, and otherwise what to do next.

import { LedgerError } from "../errors.js";
import { errorResult, type ToolResult, text } from "../task/result.js";
import { type Caller, failureOf, isFinal, type Task } from "../task/task.js";
import { askable, type Modes } from "./askable.js";
import { linkLines, type Pages } from "./page-link.js";
import { RpcError } from "./rpc.js";
import type { Tasks } from "./tasks.js";

/** Shows a task's questions while the call stays open. */
export interface Forms {
  /** Gets each state of the task. `onFailure` is called if the client cannot give an answer. */
  show(task: Task, onFailure: () => void): void;
  close(): void;
}

interface WaitOptions extends Pages {
  signal: AbortSignal;
  /** Undefined waits to the end. */
  waitMs: number | undefined;
  onChange(task: Task): void;
  /** An earlier call made the task. */
  joined: boolean;
  /** False for a client whose user would never hear that the task waits for an answer. */
  showsStatus?: boolean;
  /** The call is the task's own, so another server's JSON-RPC error is its answer. */
  forwardsErrors: boolean;
  forms?: Forms;
  /** What the client can ask through `forms` or `nextRound`. */
  modes?: Modes;
  /** Returns a response that asks the task's questions, if the client can take one. */
  nextRound?(task: Task): object | undefined;
}

export interface Outcome<Sent = object> {
  response: Sent | RpcError;
  isResult: boolean;
}

/** In the `_meta` of a result whose call joined a task: that task's id. */
export const JOINED_META = "taskledger/joinedTask";

/** Uses only keywords that every draft of JSON Schema has. */
export const RECEIPT_SCHEMA = {
  description: "A receipt: the task has not finished yet. Call task_wait for its result.",
  type: "object",
  properties: {
    taskId: { type: "string" },
    status: { type: "string", enum: ["working", "input_required"] },
    message: { type: "string" },
  },
  required: ["taskId", "status", "message"],
  additionalProperties: false,
};

export async function awaitResult(
  tasks: Tasks,
  from: Task,
  caller: Caller,
  options: WaitOptions,
): Promise<Outcome> {
  const { signal, waitMs, joined } = options;
  const task = await waitUntilDue(tasks, from, caller, options).catch((error: unknown) => {
    throw error instanceof LedgerError ? withTaskId(error, from) : error;
  });

  if (options.forwardsErrors && task.error?.server)
    return { response: new RpcError(failureOf(task)), isResult: true };
  if (isFinal(task.status)) {
    const result = resultOf(task);
    if (!joined) return { response: result, isResult: true };
    const content = [...result.content, ...text(joinedText(task)).content];
    const _meta = { ...result._meta, [JOINED_META]: task.id };
    return { response: { ...result, content, _meta }, isResult: true };
  }
  const questions = options.modes ? askable(task.questions, options.modes, options) : [];
  const round = questions.length > 0 ? options.nextRound?.({ ...task, questions }) : undefined;
  if (round) return { response: round, isResult: false };
  if (waitMs === undefined) {
    if (!signal.aborted) throw needsAnswer(task, options);
    throw withTaskId(signal.reason, task);
  }
  const message = receiptText(task, options);
  // Some clients show the model only the structured content, so that has the text too.
  const structuredContent = { taskId: task.id, status: task.status, message };
  return { response: { ...text(message), structuredContent }, isResult: false };
}

/** Resolves with the task once the call should be answered. */
async function waitUntilDue(
  tasks: Tasks,
  from: Task,
  caller: Caller,
  {
    signal,
    waitMs,
    onChange,
    joined,
    showsStatus = true,
    forms,
    nextRound,
    modes,
    pageOf,
  }: WaitOptions,
): Promise<Task> {
  const enough = new AbortController();
  const stop = (): void => enough.abort();
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);

  const known = new Set(joined ? [] : from.questions.map(({ name }) => name));
  let timer: NodeJS.Timeout | undefined;
  function isDue(task: Task): boolean {
    const questions = modes ? askable(task.questions, modes, { pageOf }) : [];
    forms?.show({ ...task, questions }, stop);
    if (forms && questions.length > 0) {
      // A person takes their time. The wait starts anew once they have answered.
      clearTimeout(timer);
      timer = undefined;
      return false;
    }
    if (waitMs !== undefined) timer ??= setTimeout(stop, waitMs);
    if (nextRound && questions.length > 0) return true;
    // Return early on a new question, so that the model can tell the user.
    const tells = waitMs !== undefined || !showsStatus;
    return tells && task.questions.some(({ name, isOpened }) => !known.has(name) && !isOpened);
  }

  try {
    if (isDue(from)) return from;
    return await tasks.wait(from, caller, enough.signal, (changed) => {
      if (!isFinal(changed.status)) onChange(changed);
      return isDue(changed);
    });
  } finally {
    clearTimeout(timer);
    forms?.close();
  }
}

/** Reports a task's open questions as an error, for a client that shows no status. */
export function needsAnswer({ id, questions }: Task, { pageOf }: Pages): LedgerError {
  const asked = questions.map(({ message }) => JSON.stringify(message)).join(" and ");
  const page = pageOf?.(id);
  return new LedgerError(
    "conflict",
    `Task ${id} asks ${asked}, which this client cannot show. It goes on waiting: answer ${page ? `at ${page} or ` : ""}with \`taskledger answer ${id}\`, and then ask for its result.`,
  );
}

/** Adds the task's id to an error, since the task continues and the caller lacks its id. */
function withTaskId({ kind, message }: LedgerError, { id }: Task): LedgerError {
  return new LedgerError(kind, `${message.replace(/\.?$/, ".")} The task's id is ${id}.`);
}

function resultOf(task: Task): ToolResult {
  if (task.result && task.undo) {
    const content = [...task.result.content, ...text(task.undo.message).content];
    return { ...task.result, content, isError: true };
  }
  if (task.status === "completed") return task.result ?? { content: [] };
  return { ...(task.result ?? errorResult(failureOf(task).message)), isError: true };
}

function joinedText({ id, tool }: Task): string {
  return `This call joined task ${id}, which an earlier call of ${tool} had started, and started nothing new. If a second run is wanted, call again once that task has finished.`;
}

function receiptText(task: Task, { joined, pageOf }: WaitOptions): string {
  const { id, tool, status, statusMessage } = task;
  const page = pageOf?.(id);
  const asks = status === "input_required";
  return [
    joined && joinedText(task),
    `Task ${id} (${tool}) has not finished yet. It has not failed, and goes on in the background.`,
    statusMessage && `Status: ${statusMessage}`,
    asks && "It needs an answer from a person, which you cannot give.",
    ...linkLines(task, { pageOf }).map((line) => `Tell the user: ${line}`),
    page
      ? `${asks ? "Give the user this link, where they can answer" : "The user can follow it at"}: ${page}`
      : asks && "Tell the user: an operator can answer with `taskledger answer`.",
    `Call task_wait with {"taskId": "${id}"} to get the result. Do not call ${tool} again: that could start the work a second time.`,
  ]
    .filter(Boolean)
    .join("\n");
}
