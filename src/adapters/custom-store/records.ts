// Tasks kept in the author's own task store. The owner travels as the SDK's session id.
import { setTimeout as delay } from "node:timers/promises";
import type { TaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/interfaces.js";
import { LedgerError, messageOf, taskNotFound } from "../../errors.js";
import type { Log } from "../../log.js";
import type { TaskRecords } from "../../mcp/records.js";
import type { Settings } from "../../settings.js";
import { encodePayload } from "../../task/payload.js";
import { errorTextOf, type ToolResult } from "../../task/result.js";
import { fromSdkTask } from "../../task/sdk-task.js";
import { type Caller, isFinal, type StatusChange, type Task } from "../../task/task.js";
import { Watcher } from "../../task/watcher.js";
import { fitText } from "../../text.js";
import type { TaskContext } from "../../tools/context.js";
import {
  checkResult,
  HANDED_OFF,
  parseArguments,
  type QueuedTool,
  type Tools,
} from "../../tools/tool.js";
import { type KeepsCalls, READ_CALL, type Task as SdkTask, type TaskRecord } from "../record.js";

// The same defaults as the ledger's.
const DEFAULT_DEADLINE_MS = 7 * 86_400_000;
const clampTtl = (ms: number): number => Math.min(Math.max(Math.round(ms), 1000), 24 * 86_400_000);

export function customStoreRecords(
  store: TaskStore & Partial<KeepsCalls>,
  tools: Tools,
  settings: Settings,
  log: Log,
): TaskRecords {
  // The calls of this process's unfinished tasks, for a store that cannot return them.
  const remembered = new Map<string, TaskRecord["call"]>();
  const running = new Map<
    string,
    { owner: string; abort: AbortController; ended: Promise<unknown> }
  >();
  const callOf = async (id: string): Promise<TaskRecord["call"]> =>
    store[READ_CALL] ? store[READ_CALL](id) : remembered.get(id);
  const watcher = new Watcher(({ id, owner }) => get(id, owner, false), log);

  async function get(id: string, owner: string, withResult: boolean): Promise<Task | undefined> {
    const found = await store.getTask(id, owner);
    if (!found) return undefined;
    const task = fromSdkTask(found, owner, (await callOf(id))?.name);
    if (isFinal(task.status)) {
      remembered.delete(id);
      // Many clients never fetch a failed task's result, so its cause belongs in the message.
      const result = withResult || task.status === "failed" ? await resultOf(found, owner) : null;
      if (task.status !== "failed" || !result?.content) return { ...task, result };
      return {
        ...task,
        result,
        statusMessage: fitText(errorTextOf(result), settings.maxStatusMessage),
      };
    }
    const tool = tools.get(task.tool);
    const policy = tool?.kind === "inline" ? undefined : tool?.policy;
    const deadlineMs = policy?.deadlineMs ?? DEFAULT_DEADLINE_MS;
    if (Date.now() < task.createdAt.getTime() + deadlineMs) return task;
    await update(id, owner, { status: "failed", message: "The task passed its deadline" });
    return get(id, owner, withResult);
  }

  async function resultOf({ taskId, status }: SdkTask, owner: string): Promise<ToolResult | null> {
    const read = (): Promise<ToolResult> =>
      store.getTaskResult(taskId, owner) as Promise<ToolResult>;
    if (status === "completed") return read();
    // A store throws for a failure that has only a message.
    return status === "failed" ? read().catch(() => null) : null;
  }

  async function update(id: string, owner: string, change: StatusChange): Promise<boolean> {
    async function isOver(): Promise<boolean> {
      const task = await store.getTask(id, owner);
      return task ? isFinal(task.status) : Promise.reject(taskNotFound());
    }
    if (await isOver()) return false;
    const result = change.result ?? (change.status === "completed" ? { content: [] } : undefined);
    encodePayload(result, "The result", settings.maxResultSize);
    const failed = change.status === "failed" || result?.isError;
    const message = change.message && fitText(change.message, settings.maxStatusMessage);
    try {
      if (result) await store.storeTaskResult(id, failed ? "failed" : "completed", result, owner);
      else await store.updateTaskStatus(id, change.status, message, owner);
    } catch (error) {
      if (await isOver()) return false;
      throw error;
    }
    if (isFinal(change.status)) {
      remembered.delete(id);
      running.get(id)?.abort.abort();
    }
    watcher.hint([]);
    return true;
  }

  /** With no queue, the function is called once, here. */
  async function run(tool: QueuedTool, args: unknown, context: Context): Promise<void> {
    const { taskId, auth } = context;
    try {
      const returned = await tool.run(await parseArguments(tool, args), context as TaskContext);
      if (returned === HANDED_OFF) return;
      const result = await checkResult(tool, returned);
      await update(taskId, auth.owner, { status: "completed", result });
    } catch (error) {
      if (!context.signal.aborted)
        log.warn({ taskId, tool: tool.name, err: error }, "a tool failed");
      await update(taskId, auth.owner, { status: "failed", message: messageOf(error) });
    }
  }

  return {
    async create(tool, { caller, arguments: args, idempotencyKey, ttlMs, pollIntervalMs }) {
      if (idempotencyKey !== undefined)
        throw new LedgerError("invalid", "This server's task store cannot keep idempotency keys.");
      const call = { name: tool.name, arguments: args };
      const ttl = ttlMs ?? tool.policy.ttlMs;
      const created = await store.createTask(
        {
          ttl: ttl === undefined ? ttl : clampTtl(ttl),
          pollInterval: pollIntervalMs ?? tool.policy.pollIntervalMs,
        },
        0,
        { method: "tools/call", params: call },
        caller.owner,
      );
      const { taskId } = created;
      if (!store[READ_CALL]) remembered.set(taskId, call);
      if (tool.kind === "queued") {
        const abort = new AbortController();
        const ended = run(tool, args, { taskId, auth: caller, signal: abort.signal })
          .catch((err) => log.error({ taskId, err }, "the task store refused an outcome"))
          .finally(() => running.delete(taskId));
        running.set(taskId, { owner: caller.owner, abort, ended });
      }
      return { task: fromSdkTask(created, caller.owner, tool.name), created: true };
    },
    get,
    argumentsOf: async ({ id }) => (await callOf(id))?.arguments,
    async list(owner, cursor) {
      const { tasks, nextCursor } = await store.listTasks(cursor, owner).catch((error) => {
        throw cursor === undefined ? error : new LedgerError("invalid", messageOf(error));
      });
      const named = tasks.map(async (task) =>
        fromSdkTask(task, owner, (await callOf(task.taskId))?.name),
      );
      return { tasks: await Promise.all(named), nextCursor };
    },
    update,
    // No tool that such a store serves can ask a question.
    answer: async () => false,
    watch: (task, listener, onError) => watcher.watch(task, listener, onError),
    async close() {
      const ended = Promise.all([...running.values()].map((each) => each.ended));
      await Promise.race([ended, delay(settings.shutdownGrace, undefined, { ref: false })]);
      // Nothing will run these again, so their clients should not wait for the deadline.
      const stopped: StatusChange = { status: "failed", message: "The server was stopped" };
      await Promise.allSettled([...running].map(([id, { owner }]) => update(id, owner, stopped)));
      await watcher.stop();
    },
  };
}

interface Context {
  taskId: string;
  auth: Caller;
  signal: AbortSignal;
}
