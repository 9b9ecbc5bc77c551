// A tool written as createTask, getTask and getTaskResult over a task store.
import type { Task as SdkTask } from "@modelcontextprotocol/sdk/types.js";
import { TASK_STATUSES, type TaskStatus } from "../db/schema/statuses.js";
import { LedgerError, taskNotFound } from "../errors.js";
import { type ToolResult, toToolResult } from "../task/result.js";
import { toSdkTask } from "../task/sdk-task.js";
import { type Caller, failureOf, type StatusChange } from "../task/task.js";
import type { ExternalRecords, ExternalWork } from "./tool.js";

/** The caller's tasks. It stays usable after the request has ended. */
export interface BoundTaskStore {
  createTask(options?: { ttl?: number | null; pollInterval?: number }): Promise<SdkTask>;
  getTask(taskId: string): Promise<SdkTask>;
  /** Does nothing to a task that has finished, such as one cancelled while its work went on. */
  storeTaskResult(
    taskId: string,
    status: "completed" | "failed",
    result: ToolResult | string | number,
  ): Promise<void>;
  getTaskResult(taskId: string): Promise<ToolResult>;
  updateTaskStatus(taskId: string, status: TaskStatus, statusMessage?: string): Promise<void>;
  listTasks(cursor?: string): Promise<{ tasks: SdkTask[]; nextCursor?: string }>;
}

export interface CreateContext {
  taskStore: BoundTaskStore;
  auth: Caller;
}

export interface ReadContext extends CreateContext {
  taskId: string;
}

export type Reported = Pick<SdkTask, "status" | "statusMessage">;
type Awaitable<Value> = Value | Promise<Value>;

export interface TaskHandler<Args> {
  createTask(args: Args, ctx: CreateContext): Awaitable<{ task: SdkTask }>;
  getTask(args: Args, ctx: ReadContext): Awaitable<Reported | { task: Reported }>;
  getTaskResult(args: Args, ctx: ReadContext): Awaitable<ToolResult | string | number>;
}

export function externalWorkOf(handler: TaskHandler<unknown>): ExternalWork {
  return {
    async start(args, auth, records) {
      const created = await handler.createTask(args, { auth, taskStore: bind(records) });
      return created?.task?.taskId;
    },
    async status(taskId, args, auth, records) {
      const reply = await handler.getTask(args, { taskId, auth, taskStore: bind(records) });
      const reported = reply && "task" in reply ? reply.task : reply;
      return changeTo(reported?.status, reported?.statusMessage);
    },
    result: async (taskId, args, auth, records) =>
      handler.getTaskResult(args, { taskId, auth, taskStore: bind(records) }),
  };
}

function changeTo(status: TaskStatus, message?: string): StatusChange {
  if (TASK_STATUSES.includes(status)) return { status, message };
  throw new LedgerError("invalid", `A task's status is one of ${TASK_STATUSES.join(", ")}`);
}

function bind(records: ExternalRecords): BoundTaskStore {
  const get = async (taskId: string) =>
    (await records.get(taskId)) ?? Promise.reject(taskNotFound());
  return {
    createTask: async ({ ttl, pollInterval } = {}) =>
      toSdkTask(await records.create({ ttlMs: ttl ?? undefined, pollIntervalMs: pollInterval })),
    getTask: async (taskId) => toSdkTask(await get(taskId)),
    async storeTaskResult(taskId, status, result) {
      await records.update(taskId, { ...changeTo(status), result: toToolResult(result) });
    },
    async getTaskResult(taskId) {
      const task = await get(taskId);
      if (task.result) return task.result;
      throw new LedgerError("conflict", `The task has no result: ${failureOf(task).message}`);
    },
    async updateTaskStatus(taskId, status, message) {
      await records.update(taskId, changeTo(status, message));
    },
    async listTasks(cursor) {
      const page = await records.list(cursor);
      return { ...page, tasks: page.tasks.map(toSdkTask) };
    },
  };
}
