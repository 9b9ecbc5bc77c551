import type { TaskStore as SdkTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/interfaces.js";
import type { Result, Task } from "@modelcontextprotocol/sdk/types.js";

export type { Task };

export type TaskResult = Result;

/** What an adapter keeps. It is plain JSON. */
export interface TaskRecord extends Task {
  result?: TaskResult;
  /** The session or caller that created it, where there was one. */
  owner?: string;
  /** The tool call that created it. */
  call?: { name: string; arguments?: unknown };
}

type Awaitable<Value> = Value | Promise<Value>;

export interface TaskStoreAdapter {
  get(id: string): Awaitable<TaskRecord | null | undefined>;
  set(id: string, record: TaskRecord): Awaitable<unknown>;
  delete(id: string): Awaitable<unknown>;
  list(): Awaitable<Iterable<TaskRecord>>;
  /** Up to `limit` records with ids below `beforeId`, highest first. It replaces `list`. */
  page?(query: { beforeId: string; limit: number; owner?: string }): Awaitable<TaskRecord[]>;
  /**
   * Writes only if the stored status is still `expected`, so several processes can share a store.
   */
  compareAndSet?(id: string, expected: Task["status"], record: TaskRecord): Awaitable<boolean>;
  /** Every record is this owner's, and sessions play no part. */
  readonly owner?: string;
}

/** The SDK's interface, with a few more things accepted. */
export interface TaskStore extends SdkTaskStore {
  createTask(
    ...args: Partial<Parameters<SdkTaskStore["createTask"]>>
  ): ReturnType<SdkTaskStore["createTask"]>;
  storeTaskResult(
    taskId: string,
    status: "completed" | "failed",
    result: TaskResult | string | number,
    sessionId?: string,
  ): Promise<void>;
}

/** Reads a task's `call`, which the SDK's interface takes in and never gives back. */
export const READ_CALL = Symbol.for("taskledger.readCall");

export interface KeepsCalls {
  [READ_CALL](taskId: string): Promise<TaskRecord["call"]>;
}
