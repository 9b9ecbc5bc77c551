export { z } from "zod";
export type { VerifiedCaller, VerifyToken } from "./auth/auth.js";
export { TaskFailedError } from "./children/task-failed.js";
export type { TreeNode } from "./children/tree.js";
export type { Transaction } from "./db/host-transaction.js";
export type { TaskStatus } from "./db/schema/statuses.js";
export type { DrizzleDatabase } from "./db/through-drizzle.js";
export type { TaskError } from "./errors.js";
export { LedgerError, NonRetryableError, type RefusalKind, RetryAfterError } from "./errors.js";
export { defineHook, type HookArguments, type HookDefinition } from "./events/define-hook.js";
export type { EventData, EventName } from "./events/event.js";
export type { FileSummary } from "./files/store.js";
export {
  type FinalTask,
  type Ledger,
  type LedgerOptions,
  openLedger,
  type ScheduleFilter,
  type SignalOptions,
  type SubmitOptions,
  type TaskFilter,
  type TaskId,
  type WaitOptions,
} from "./ledger.js";
export type { ToolSource } from "./loader/load.js";
export type { TaskLog } from "./logs/store.js";
export type { ListName, ListPage, TaskLists } from "./operator/lists.js";
export type {
  TaskDetail,
  TaskEvent,
  TaskList,
  TaskRetry,
  TaskStep,
  TaskSummary,
} from "./operator/overview.js";
export type { TaskAttempt } from "./operator/past.js";
export type { SearchMatch } from "./operator/search.js";
export type { NamedCall } from "./operator/standing.js";
export type { TokenUsage } from "./operator/usage.js";
export { defineSchedule, type ScheduleDefinition } from "./schedules/define.js";
export type { SchedulePage, ScheduleSummary } from "./schedules/store.js";
export type { SettingsInput } from "./settings.js";
export type { Answer, AnswerProblem, Question, RefusedAnswer } from "./task/question.js";
export { type HandlerResult, json, type ToolResult, text } from "./task/result.js";
export type { Caller, Page, Task } from "./task/task.js";
export type {
  ElicitReply,
  ElicitRequest,
  FileContent,
  FileLink,
  MapOptions,
  Progress,
  RaceWinner,
  StepContext,
  StepOptions,
  StepTransaction,
  StepUndo,
  Stored,
  TaskContext,
  TaskLogger,
  ToolContext,
  TransactionOptions,
  UndoOptions,
} from "./tools/context.js";
export {
  defineTask,
  defineTool,
  type TaskDefinition,
  type TaskToolDefinition,
  type ToolDefinition,
} from "./tools/define.js";
export type { Limit } from "./tools/policy.js";
export type { ArgumentsOf, ResultOf, ToolReference } from "./tools/reference.js";
export type { AnySchema, InputOf, OutputOf } from "./tools/schema/schema.js";
export type {
  BoundTaskStore,
  CreateContext,
  ReadContext,
  Reported,
  TaskHandler,
} from "./tools/task-handler.js";
export type { Definition } from "./tools/to-tool.js";
export type { Questions } from "./tools/tool.js";
export type {
  InferSchema,
  ToolExtraArguments,
  ToolMetadata,
  ToolModule,
} from "./tools/tool-module.js";
