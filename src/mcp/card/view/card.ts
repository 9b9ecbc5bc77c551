// The card's script: it learns which task it is for, polls it, and tells the model of its end.
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import {
  ANSWER_TOOL,
  type AnswerReply,
  type CardState,
  READ_TOOL,
  REPORT_TOOL,
  type ReadReply,
  type ReportReply,
  SECRET_META,
  TASK_ID_META,
} from "./contract.js";
import { part, showFolded, showGone, showNotice, showTask } from "./display.js";
import { callTool, connect, request } from "./host.js";
import { hasDraft, type SendAnswer, showQuestions } from "./questions.js";

const FASTEST_MS = 1000;
const SLOWEST_MS = 15_000;
/** With the pauses between them, these take about ten minutes. */
const MOST_FAILURES = 45;
/** Time for a model that is between two calls of task_wait to fetch the result itself. */
const REPORT_AFTER_MS = 3000;

type Appears = (task: CardState | null) => boolean;

const cardId = crypto.getRandomValues(new Uint32Array(3)).join("_");

let taskId: string | undefined;
/** Decides from the first read whether the card is shown at all. Unset after that. */
let appearsFor: Appears | undefined;
let secret = "";
/** This card is the one that shows the task, or was at the last poll. */
let claimed = false;
/** It has shown the task unfinished, so a person may be waiting for the end. */
let sawUnfinished = false;
let closed = false;
let timer: ReturnType<typeof setTimeout> | undefined;
let polls = 0;
let failures = 0;
let seen = { json: "", at: 0 };

function follow(id: unknown, appears?: Appears): void {
  if (taskId !== undefined || typeof id !== "string") return;
  taskId = id;
  appearsFor = appears;
  void poll();
}

function onResult({ _meta, structuredContent }: CallToolResult): void {
  follow(_meta?.[TASK_ID_META]);
  // Some hosts drop `_meta` from this notification, and a receipt has the id here too. But a tool's
  // own result could look the same.
  const { taskId: id, status } = Object(structuredContent);
  if (status === "working" || status === "input_required") follow(id, (task) => task !== null);
}

async function poll(): Promise<void> {
  clearTimeout(timer);
  if (closed) return;
  const turn = ++polls;
  const isLatest = (): boolean => turn === polls && !closed;
  try {
    const showIn = claimed ? undefined : cardId;
    const { reply, meta } = await callTool<ReadReply>(READ_TOOL, { taskId, showIn });
    if (!isLatest()) return;
    secret = String(meta?.[SECRET_META] ?? "");
    if (failures > 0) showNotice("");
    failures = 0;
    if (update(reply.task)) timer = setTimeout(poll, pauseAfter(reply));
  } catch (error) {
    if (!isLatest()) return;
    const stalled = ++failures >= MOST_FAILURES;
    const cause = (error as Error).message;
    // One failure is usual while a server restarts.
    if (failures > 1 && !appearsFor)
      showNotice(`The task cannot be read just now. ${cause}`, stalled);
    if (!stalled) timer = setTimeout(poll, Math.min(FASTEST_MS * failures, SLOWEST_MS));
  }
}

/** The longer a task has not changed, the less often it is read. */
function pauseAfter(reply: ReadReply): number {
  const json = JSON.stringify(reply);
  if (json !== seen.json) seen = { json, at: Date.now() };
  return Math.min(Math.max((Date.now() - seen.at) / 10, FASTEST_MS), SLOWEST_MS);
}

/** Returns whether to go on polling. */
function update(task: CardState | null): boolean {
  if (appearsFor && !appearsFor(task)) return false;
  appearsFor = undefined;
  if (!task) {
    showGone();
    return false;
  }
  if (claimed && task.shownIn !== cardId && !hasDraft()) {
    showFolded(task);
    return false;
  }
  claimed ||= task.shownIn === cardId;
  showQuestions(part("questions"), task.questions, sendAnswer);
  showTask(task);
  if (task.finished) timer = setTimeout(() => report().catch(() => {}), REPORT_AFTER_MS);
  else sawUnfinished = true;
  return !task.finished;
}

const sendAnswer: SendAnswer = async (question, action, fields) => {
  const args = { taskId, secret, question, action, fields };
  const { reply } = await callTool<AnswerReply>(ANSWER_TOOL, args);
  void poll();
  return reply;
};

/**
 * A message makes the model take a turn, which suits a task that ended before the user's eyes. In
 * a chat that was reopened, the news waits in the model's context for the user's next message.
 */
async function report(): Promise<void> {
  const { message, updateModelContext } = await host;
  const speaks = sawUnfinished && message !== undefined;
  if (!speaks && !updateModelContext) return;
  const { text } = (await callTool<ReportReply>(REPORT_TOOL, { taskId })).reply;
  if (text === null) return;
  const content = [{ type: "text", text }];
  if (speaks && (await granted("ui/message", { role: "user", content }))) return;
  await request("ui/update-model-context", { content });
}

function granted(method: string, params: object): Promise<boolean> {
  return request<{ isError?: boolean }>(method, params).then(
    ({ isError }) => !isError,
    () => false,
  );
}

function askToConfirm(asks: boolean): void {
  part("confirm").hidden = !asks;
  part("cancel").textContent = asks ? "Keep it running" : "Cancel task";
}

part("cancel").onclick = () => askToConfirm(part("confirm").hidden === true);
part("confirm").onclick = () => {
  askToConfirm(false);
  showNotice("");
  callTool("task_cancel", { taskId }).then(poll, (error: Error) =>
    showNotice(`The task was not cancelled. ${error.message}`),
  );
};
part("unfold").onclick = part("retry").onclick = () => {
  claimed = false;
  void poll();
};
addEventListener("click", async ({ target }) => {
  const url = target instanceof HTMLElement ? target.dataset.url : undefined;
  if (url && !(await granted("ui/open-link", { url }))) showNotice(`Open it in a browser: ${url}`);
});

const host = connect({
  // task_wait names its task, so its card need not wait for the call to end. The first card has
  // the result of a finished one. A host may add a prefix to a tool's name.
  input(args, tool) {
    if (tool?.endsWith("task_wait")) follow(args.taskId, (task) => task?.finished === false);
  },
  result: onResult,
  teardown() {
    closed = true;
    clearTimeout(timer);
  },
});
