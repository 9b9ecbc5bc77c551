// The columns that the code reads from each view. The views are defined in sql/functions/, so
// index.ts leaves them out, and drizzle-kit does not see them.
import type { ElicitRequestFormParams } from "@modelcontextprotocol/sdk/types.js";
import {
  bigint,
  boolean,
  doublePrecision,
  integer,
  interval,
  text,
  uuid,
} from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";
import { OVERLAPS } from "./schedules.js";
import { type TaskStatus, UNDO_STATES } from "./statuses.js";

const count = (name: string) => bigint(name, { mode: "number" }).notNull();

export const taskOverview = taskledger
  .view("task_overview", {
    id: uuid("id").notNull(),
    tool: text("tool").notNull(),
    owner: text("owner").notNull(),
    status: text("status").$type<TaskStatus>().notNull(),
    phase: text("phase").notNull(),
    note: text("note"),
    progress: doublePrecision("progress"),
    total: doublePrecision("total"),
    statusMessage: text("status_message"),
    attempt: integer("attempt").notNull(),
    worker: text("worker"),
    lastError: text("last_error"),
    wakeAt: instant("wake_at"),
    createdAt: instant("created_at").notNull(),
    finishedAt: instant("finished_at"),
    retryOf: uuid("retry_of"),
    parentId: uuid("parent_id"),
    schedule: text("schedule"),
    isError: boolean("is_error").notNull(),
    undoOf: uuid("undo_of"),
    undo: text("undo", { enum: UNDO_STATES }),
    undoId: uuid("undo_id"),
    unreceivedMessages: integer("unreceived_messages").notNull(),
  })
  .existing();

export const scheduleOverview = taskledger
  .view("schedule_overview", {
    name: text("name").notNull(),
    tool: text("tool").notNull(),
    owner: text("owner").notNull(),
    cron: text("cron").notNull(),
    timeZone: text("time_zone").notNull(),
    overlap: text("overlap", { enum: OVERLAPS }).notNull(),
    state: text("state", { enum: ["active", "paused", "retired", "broken"] }).notNull(),
    nextAt: instant("next_at"),
    lastAt: instant("last_at"),
    lastTaskId: uuid("last_task_id"),
    lastStatus: text("last_status").$type<TaskStatus>(),
    lastIsError: boolean("last_is_error").notNull(),
    note: text("note"),
    /** False for a schedule that was made at run time. */
    declared: boolean("declared").notNull(),
  })
  .existing();

export const approvals = taskledger
  .view("approvals", {
    taskId: uuid("task_id").notNull(),
    rootId: uuid("root_id"),
    name: text("name").notNull(),
    approvers: text("approvers").notNull(),
    tool: text("tool").notNull(),
    owner: text("owner").notNull(),
    askedAt: instant("asked_at").notNull(),
    closesAt: instant("closes_at"),
    request: json("request")
      .$type<Pick<ElicitRequestFormParams, "message" | "requestedSchema">>()
      .notNull(),
    parentStep: text("parent_step"),
    parentIndex: integer("parent_index"),
  })
  .existing();

export const closedQuestions = taskledger
  .view("closed_questions", {
    taskId: uuid("task_id").notNull(),
    rootId: uuid("root_id"),
    name: text("name").notNull(),
    firstName: text("first_name").notNull(),
    approvers: text("approvers"),
    owner: text("owner").notNull(),
    outcome: text("outcome")
      .$type<"answered" | "timed_out" | "withdrawn" | "completed" | "failed" | "cancelled">()
      .notNull(),
    closedAt: instant("closed_at").notNull(),
    answeredBy: text("answered_by"),
    answer: json("answer"),
  })
  .existing();

export const pauses = taskledger
  .view("pauses", {
    kind: text("kind", { enum: ["tool", "schedule"] }).notNull(),
    name: text("name").notNull(),
    /** Null once the event is pruned or erased. */
    pausedBy: text("paused_by"),
    pausedAt: instant("paused_at"),
  })
  .existing();

export const queueStats = taskledger
  .view("queue_stats", {
    tool: text("tool").notNull(),
    depth: count("depth"),
    running: count("running"),
    waiting: count("waiting"),
    /** Part of `waiting`. */
    backingOff: count("backing_off"),
    /** Part of `waiting`. */
    diverged: count("diverged"),
    stuckUndos: count("stuck_undos"),
    oldestWait: interval("oldest_wait"),
    /** In the last hour. */
    recentCompletions: count("recent_completions"),
    /** Part of `recentCompletions`. */
    recentErrorResults: count("recent_error_results"),
    recentFailures: count("recent_failures"),
    liveWorkers: count("live_workers"),
  })
  .existing();

export const commonErrors = taskledger
  .view("common_errors", {
    tool: text("tool").notNull(),
    kind: text("kind", {
      enum: ["backing off", "diverged", "stuck undo", "error result", "failed"],
    }).notNull(),
    message: text("message"),
    tasks: count("tasks"),
    cause: text("cause").notNull(),
  })
  .existing();

export const runningSteps = taskledger
  .view("running_steps", {
    taskId: uuid("task_id").notNull(),
    name: text("name").notNull(),
    since: instant("since").notNull(),
  })
  .existing();

export const stuckUndos = taskledger.view("_stuck_undos", { id: uuid("id").notNull() }).existing();
