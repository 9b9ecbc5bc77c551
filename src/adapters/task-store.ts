import pLimit, { type LimitFunction } from "p-limit";
import { z } from "zod";
import { TASK_STATUSES } from "../db/schema/statuses.js";
import { LedgerError, parseInput, taskNotFound } from "../errors.js";
import { decodeCursor, toPage } from "../task/cursor.js";
import { generateTaskId } from "../task/id.js";
import { text } from "../task/result.js";
import { isFinal } from "../task/task.js";
import { LONGEST_TIMER_MS, LONGEST_WAIT_MS } from "../units.js";
import {
  type KeepsCalls,
  READ_CALL,
  type Task,
  type TaskRecord,
  type TaskResult,
  type TaskStore,
  type TaskStoreAdapter,
} from "./record.js";

export interface CreateTaskStoreOptions {
  /** For a task that asks for no TTL. The default, null, keeps it for good. */
  defaultTtlMs?: number | null;
  pollIntervalMs?: number;
  pageSize?: number;
}

const ms = (max: number) =>
  z
    .number()
    .min(0)
    .transform((given) => Math.round(Math.min(given, max)));
const ttl = ms(LONGEST_WAIT_MS).nullable();
const interval = ms(LONGEST_TIMER_MS);
const storeOptions = z.strictObject({
  defaultTtlMs: ttl.default(null),
  pollIntervalMs: interval.default(1000),
  pageSize: z.int32().min(1).default(50),
});
const anyStatus = z.enum(TASK_STATUSES);
const anyResult = z.union(
  [z.string(), z.number(), z.object({})],
  "expected an object, a string or a number",
);
const resultStatus = z.enum(["completed", "failed"]);
// An adapter may make a file name or a key of an id that came from a client.
const SAFE_ID = /^[\w-]{1,128}$/;

/** A complete task store of the MCP SDK, over four methods that keep records. */
export function createTaskStore(
  adapter: TaskStoreAdapter,
  options: CreateTaskStoreOptions = {},
): TaskStore {
  const { defaultTtlMs, pollIntervalMs, pageSize } = parseInput(storeOptions, options, "options");
  const ownerFor = (sessionId?: string): string | undefined => adapter.owner ?? sessionId;
  const locks = new Map<string, LimitFunction>();

  /** Evicts the record if its time is up. */
  async function isLive(record: TaskRecord): Promise<boolean> {
    if (record.ttl === null || Date.now() < Date.parse(record.createdAt) + record.ttl) return true;
    await adapter.delete(record.taskId);
    return false;
  }

  async function find(id: string, sessionId?: string): Promise<TaskRecord | undefined> {
    const record = SAFE_ID.test(id) ? await adapter.get(id) : undefined;
    const visible = record && isOwnedBy(record, ownerFor(sessionId)) && (await isLive(record));
    return visible ? record : undefined;
  }

  /** One change at a time to a task, so that within a process any adapter is safe. */
  async function change(
    id: string,
    sessionId: string | undefined,
    to: Partial<TaskRecord>,
  ): Promise<void> {
    const lock = locks.get(id) ?? pLimit(1);
    locks.set(id, lock);
    await lock(async () => {
      try {
        await apply(id, sessionId, to);
      } finally {
        if (lock.pendingCount === 0) locks.delete(id);
      }
    });
  }

  async function apply(
    id: string,
    sessionId: string | undefined,
    to: Partial<TaskRecord>,
  ): Promise<void> {
    const record = await find(id, sessionId);
    if (!record) throw taskNotFound();
    if (isFinal(record.status))
      throw new LedgerError("conflict", `Task ${id} is ${record.status}, a terminal status.`);
    const changed = { ...record, ...to, lastUpdatedAt: new Date().toISOString() };
    if (!adapter.compareAndSet) await adapter.set(id, changed);
    else if (!(await adapter.compareAndSet(id, record.status, changed)))
      await apply(id, sessionId, to);
  }

  async function below(beforeId: string, limit: number, owner?: string): Promise<TaskRecord[]> {
    if (adapter.page) return adapter.page({ beforeId, limit, owner });
    return [...(await adapter.list())]
      .filter((record) => record.taskId < beforeId && isOwnedBy(record, owner))
      .sort((a, b) => (a.taskId < b.taskId ? 1 : -1));
  }

  const store: TaskStore & KeepsCalls = {
    async createTask(params, _requestId, request, sessionId) {
      const now = new Date().toISOString();
      const owner = ownerFor(sessionId);
      const { name, arguments: args } = (request?.params ?? {}) as Record<string, unknown>;
      const record: TaskRecord = {
        taskId: generateTaskId(),
        status: "working",
        createdAt: now,
        lastUpdatedAt: now,
        ttl: params?.ttl === undefined ? defaultTtlMs : parseInput(ttl, params.ttl, "ttl"),
        pollInterval: parseInput(interval, params?.pollInterval ?? pollIntervalMs, "pollInterval"),
        ...(owner !== undefined && { owner }),
        ...(typeof name === "string" && { call: { name, arguments: args } }),
      };
      await adapter.set(record.taskId, record);
      return toTask(record);
    },

    async getTask(id, sessionId) {
      const record = await find(id, sessionId);
      return record ? toTask(record) : null;
    },

    async storeTaskResult(id, status, result, sessionId) {
      await change(id, sessionId, {
        status: parseInput(resultStatus, status, "status"),
        // Drop the progress message, which clients would take for the cause of a failure.
        statusMessage: undefined,
        result:
          parseInput(anyResult, result, "result") instanceof Object
            ? (result as TaskResult)
            : text(result as string),
      });
    },

    async getTaskResult(id, sessionId) {
      const record = await find(id, sessionId);
      if (!record) throw taskNotFound();
      if (record.result) return record.result;
      const why = record.statusMessage ? `: ${record.statusMessage}` : "";
      throw new LedgerError("conflict", `Task ${id} has no result. It is ${record.status}${why}`);
    },

    async updateTaskStatus(id, status, statusMessage, sessionId) {
      await change(id, sessionId, {
        status: parseInput(anyStatus, status, "status"),
        ...(statusMessage !== undefined && { statusMessage }),
      });
    },

    async listTasks(cursor, sessionId) {
      const live: (TaskRecord & { id: string })[] = [];
      let beforeId: string | undefined = decodeCursor(cursor);
      // Evictions can leave a page short, and then there may be more to read.
      while (beforeId && live.length <= pageSize) {
        const records: TaskRecord[] = await below(beforeId, pageSize + 1, ownerFor(sessionId));
        for (const record of records) {
          if (live.length <= pageSize && (await isLive(record)))
            live.push({ ...record, id: record.taskId });
        }
        beforeId = records.length > pageSize ? records.at(-1)?.taskId : undefined;
      }
      const page = toPage(live, pageSize);
      return { ...page, tasks: page.tasks.map(toTask) };
    },

    [READ_CALL]: async (id) => (await find(id))?.call,
  };
  return store;
}

function isOwnedBy(record: TaskRecord, owner: string | undefined): boolean {
  return owner === undefined || record.owner === owner;
}

/** Field by field, so that nothing else that a record holds can reach a client. */
function toTask(record: TaskRecord): Task {
  const { taskId, status, statusMessage, createdAt, lastUpdatedAt, ttl, pollInterval } = record;
  return {
    taskId,
    status,
    ...(statusMessage !== undefined && { statusMessage }),
    createdAt,
    lastUpdatedAt,
    ttl,
    pollInterval,
  };
}
