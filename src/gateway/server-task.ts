// Follows a task that a server has made for a call. Only the server's reply ends it: a failed poll
// says nothing about the task.
import { setTimeout as delay } from "node:timers/promises";
import { INTERNAL_ERROR, ProtocolError } from "@modelcontextprotocol/client";
import { z } from "zod";
import { messageWithCauses } from "../errors.js";
import type { Answer } from "../task/question.js";
import type { Progress } from "../tools/context.js";
import { LONGEST_TIMER_MS } from "../units.js";
import type { ServerTask } from "./bookmarks.js";
import { anyResult, type Connection } from "./connection.js";
import { UnauthorizedError } from "./identity/need.js";
import type { Call } from "./open-calls.js";
import { formsOf, isGarbled, type Reply, resultOf, troubleText } from "./reply.js";
import { describeFailure, pauseAskedBy } from "./transports/exchange.js";
import { isNoMessage } from "./transports/inbox.js";
import { Patience, saysGone } from "./transports/patience.js";

export interface Following {
  connection: Connection;
  call: Call;
  /** Aborts when this worker is to stop waiting. */
  signal: AbortSignal;
  /** After an abort: whether the call is to be cancelled, and not left for another worker. */
  isUnwanted(): Promise<boolean>;
  progress(report: Progress): void;
}

const POLL_MS = 1000;
const SHORTEST_POLL_MS = 20;
// An invalid request, an unknown method, invalid params, and not found.
const REFUSALS = [-32600, -32601, -32602, -32002];

/** The fields of both protocol versions. */
export const taskState = z.looseObject({
  taskId: z.string(),
  status: z.string(),
  createdAt: z.string().catch(""),
  statusMessage: z.string().nullish(),
  pollInterval: z.number().nullish(),
  pollIntervalMs: z.number().nullish(),
  inputRequests: z.record(z.string(), z.unknown()).nullish(),
  result: anyResult.nullish(),
  error: z
    .object({
      code: z.int().catch(INTERNAL_ERROR),
      message: z.string(),
      data: z.unknown().optional(),
    })
    .nullish(),
});
type TaskState = z.output<typeof taskState>;

/** `created` is the task as the server gave it, if that was just now. */
export async function followTask(
  following: Following,
  task: ServerTask,
  created?: TaskState,
): Promise<Reply> {
  const { connection, call, signal } = following;
  const poller = new Poller(following, task);
  connection.serverTasks.set(task.taskId, call);
  try {
    return await poller.follow(created);
  } catch (error) {
    if (!signal.aborted || (await following.isUnwanted()))
      await poller.request("tasks/cancel", {}, AbortSignal.timeout(POLL_MS)).catch(() => {});
    return { kind: "unanswered", cause: messageWithCauses(error) };
  } finally {
    poller.withdrawAllBut([]);
    connection.serverTasks.delete(task.taskId);
  }
}

class Poller {
  readonly #asked = new Map<string, AbortController>();
  /** The answers that the server has yet to get. */
  readonly #answers = new Map<string, unknown>();
  #wake = new AbortController();
  #everyMs = POLL_MS;

  constructor(
    private readonly following: Following,
    private readonly task: ServerTask,
  ) {}

  async follow(created: TaskState | undefined): Promise<Reply> {
    const { signal, progress } = this.following;
    let patience: Patience | undefined;
    if (created?.status === "working") await this.#rest(this.#note(created));
    for (;;) {
      let state: TaskState;
      try {
        state = await this.#poll();
        // A server that has started again may give the same ids again. Times may differ in precision.
        if (
          !created &&
          Math.abs(Date.parse(state.createdAt) - Date.parse(this.task.createdAt)) >= 1000
        )
          return { kind: "unanswered", cause: "Its id there now belongs to another task" };
        const reply = await this.#endOf(state);
        if (reply) return reply;
      } catch (error) {
        if (signal.aborted) throw error;
        patience ??= new Patience();
        const reply = this.#explain(error, patience);
        if (reply) return reply;
        progress({ message: troubleText(error) });
        await delay(Math.max(this.#everyMs, pauseAskedBy(error)), undefined, { signal });
        continue;
      }
      if (patience) progress({ message: troubleText() });
      patience = undefined;
      this.#ask(state);
      await this.#rest(this.#note(state));
    }
  }

  request(
    method: string,
    params: object,
    signal: AbortSignal,
    timeout?: number,
  ): Promise<Record<string, unknown>> {
    const request = { method, params: { taskId: this.task.taskId, ...params } };
    return this.following.connection.client.request(request, anyResult, { signal, timeout });
  }

  withdrawAllBut(keys: string[]): void {
    for (const [key, question] of this.#asked) {
      if (keys.includes(key)) continue;
      question.abort();
      this.#asked.delete(key);
      this.#answers.delete(key);
    }
  }

  async #poll(): Promise<TaskState> {
    const { signal } = this.following;
    for (const [key, answer] of [...this.#answers]) {
      // The server refuses an answer that comes too late. The poll then says what became of the task.
      await this.request("tasks/update", { inputResponses: { [key]: answer } }, signal).catch(
        (error: unknown) => (isRefusal(error) ? this.#asked.delete(key) : Promise.reject(error)),
      );
      this.#answers.delete(key);
    }
    return taskState.parse(await this.request("tasks/get", {}, signal));
  }

  async #endOf({ status, statusMessage, result, error }: TaskState): Promise<Reply | undefined> {
    const { connection, signal } = this.following;
    if (status === "working") return undefined;
    if (status === "cancelled") return { kind: "refused", cause: "It cancelled the call" };
    if (connection.is2026) {
      if (status === "input_required") return undefined;
      if (status === "failed")
        return { kind: "refused", cause: error?.message ?? "It failed", error: error ?? undefined };
      if (result) return resultOf(result);
      return { kind: "unreadable", cause: `Its task is ${status}, and has no result` };
    }
    // A 2025 server sends its questions on this request, and holds it until the task has ended.
    try {
      return resultOf(await this.request("tasks/result", {}, signal, LONGEST_TIMER_MS));
    } catch (thrown) {
      if (!(thrown instanceof ProtocolError) || isGarbled(thrown)) throw thrown;
      if (status === "failed")
        return { kind: "refused", cause: statusMessage ?? thrown.message, error: thrown };
      if (status === "completed") throw thrown;
    }
  }

  #ask({ status, inputRequests }: TaskState): void {
    const { connection, call } = this.following;
    const requests = (status === "input_required" && inputRequests) || {};
    const forms = formsOf(requests);
    this.withdrawAllBut(Object.keys(requests));
    for (const [key, roots] of Object.entries(connection.roots.answersTo(requests))) {
      if (!this.#asked.has(key)) this.#answers.set(key, roots);
      this.#asked.set(key, new AbortController());
    }
    for (const [key, form] of Object.entries(forms)) {
      if (this.#asked.has(key)) continue;
      const question = new AbortController();
      this.#asked.set(key, question);
      void connection.calls
        .route({ key, form }, question.signal, call)
        .catch((): Answer => ({ action: "cancel" }))
        .then((answer) => {
          if (question.signal.aborted) return;
          this.#answers.set(key, answer);
          this.#wake.abort();
        });
    }
  }

  /** Returns how long to wait for the next poll. */
  #note({ status, statusMessage, pollInterval, pollIntervalMs }: TaskState): number {
    if (status === "working" && statusMessage) this.following.progress({ message: statusMessage });
    const asked = pollIntervalMs ?? pollInterval ?? this.#everyMs;
    this.#everyMs = Math.min(Math.max(asked, SHORTEST_POLL_MS), LONGEST_TIMER_MS);
    return this.#everyMs;
  }

  /** An answer ends the pause. */
  async #rest(ms: number): Promise<void> {
    const { signal } = this.following;
    const wake = new AbortController();
    const stop = (): void => wake.abort();
    this.#wake = wake;
    signal.addEventListener("abort", stop);
    if (this.#answers.size === 0 && !signal.aborted)
      await delay(ms, undefined, { signal: wake.signal }).catch(() => {});
    signal.removeEventListener("abort", stop);
    signal.throwIfAborted();
  }

  /** Undefined means that the next poll may succeed. */
  #explain(error: unknown, patience: Patience): Reply | undefined {
    const { connection } = this.following;
    const { task } = this;
    const { session } = connection;
    const cause = describeFailure(error);
    if (isRefusal(error))
      return { kind: "unanswered", cause: `It no longer has the call's task: ${cause}` };
    if (error instanceof UnauthorizedError) return { kind: "left", cause, at: { session, task } };
    const isUnreadable = isGarbled(error) && !isNoMessage(error);
    const hasExpired = session?.sessionId !== undefined && saysGone(error);
    const isProved = patience.isProved(isUnreadable || hasExpired);
    if (isProved && isUnreadable) return { kind: "unreadable", cause };
    if (isProved) connection.lose(error);
    // The task may outlast its process or session.
    if (isProved || connection.isClosed) return { kind: "left", cause, at: { task } };
    if (!patience.isSpent(error)) return undefined;
    return { kind: "left", cause, at: { session, task }, pauseMs: pauseAskedBy(error) };
  }
}

/** Other errors may be temporary, such as a rate limit or an outage of the server's database. */
function isRefusal(error: unknown): boolean {
  return error instanceof ProtocolError && REFUSALS.includes(error.code);
}
