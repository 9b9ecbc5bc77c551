import type { Task as SdkTask } from "@modelcontextprotocol/sdk/types.js";
import type { Task } from "./task.js";

/** A task as MCP 2025-11-25 spells it, where a result with `isError` is a failure. */
export function toSdkTask(task: Task): SdkTask {
  return {
    taskId: task.id,
    status: task.isError ? "failed" : task.status,
    ...(task.statusMessage !== null && { statusMessage: task.statusMessage }),
    createdAt: task.createdAt.toISOString(),
    lastUpdatedAt: task.updatedAt.toISOString(),
    ttl: task.ttlMs,
    pollInterval: task.pollIntervalMs,
  };
}

export function fromSdkTask(task: SdkTask, owner: string, tool = ""): Task {
  return {
    id: task.taskId,
    owner,
    tool,
    status: task.status,
    statusMessage: task.statusMessage ?? null,
    isError: false,
    result: null,
    error: null,
    questions: [],
    progress: null,
    total: null,
    attempt: 0,
    ttlMs: task.ttl,
    pollIntervalMs: task.pollInterval ?? 1000,
    createdAt: new Date(task.createdAt),
    updatedAt: new Date(task.lastUpdatedAt),
  };
}
