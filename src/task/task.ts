import type { TaskStatus, UNDO_STATES } from "../db/schema/statuses.js";
import type { TaskError } from "../errors.js";
import type { Question } from "./question.js";
import type { ToolResult } from "./result.js";

/** A task as its owner sees it, on whichever wire. */
export interface Task<Result = ToolResult> {
  id: string;
  owner: string;
  tool: string;
  status: TaskStatus;
  statusMessage: string | null;
  /** The result is a tool result with `isError`. */
  isError: boolean;
  /** Null unless it was asked for: a poll need not carry megabytes. */
  result: Result | null;
  error: TaskError | null;
  questions: Question[];
  /** For an answer or an approval, or for an operator after it has diverged. */
  waitsForPerson?: boolean;
  progress: number | null;
  total: number | null;
  attempt: number;
  /** Counted from creation. Null is unlimited. */
  ttlMs: number | null;
  pollIntervalMs: number;
  /** Set once the task has ended badly, if it had steps to undo. */
  undo?: { taskId: string; state: (typeof UNDO_STATES)[number]; message: string } | null;
  createdAt: Date;
  updatedAt: Date;
}

export interface StatusChange {
  status: TaskStatus;
  message?: string;
  result?: ToolResult;
}

export interface Page<Item> {
  tasks: Item[];
  nextCursor?: string;
}

/** Who started a task, or asks about one. */
export interface Caller {
  owner: string;
  scopes: string[];
}

export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;

export function isFinal(status: TaskStatus): boolean {
  return status !== "working" && status !== "input_required";
}

/** Why a finished task has no result. */
export function failureOf(task: Task): TaskError {
  const { error, statusMessage, undo } = task;
  if (error && !undo) return { code: error.code, message: error.message, data: error.data };
  return { code: INTERNAL_ERROR, ...error, message: statusMessage ?? `Task ${task.status}` };
}
