import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { sql } from "drizzle-orm";
import {
  boolean,
  check,
  doublePrecision,
  index,
  integer,
  text,
  uniqueIndex,
  uuid,
} from "drizzle-orm/pg-core";
import type { TaskError } from "../../errors.js";
import { instant, json, milliseconds, names, taskledger } from "./columns.js";
import type { TaskStatus } from "./statuses.js";

type WaitingFor =
  | "sleep"
  | "answer"
  | "signal"
  | "message"
  | "children"
  | "turn"
  | "backoff"
  | "retry_after"
  | "diverged"
  | "earlier"
  | "outside";

export const tasks = taskledger.table(
  "tasks",
  {
    id: uuid("id").primaryKey().default(sql`taskledger._new_id()`),
    owner: text("owner").notNull().default("local"),
    tool: text("tool").notNull(),
    status: text("status").$type<TaskStatus>().notNull().default("working"),
    statusMessage: text("status_message"),
    attempt: integer("attempt").notNull().default(0),
    failures: integer("failures").notNull().default(0),
    lapses: integer("lapses").notNull().default(0),
    priority: integer("priority").notNull().default(0),
    leaseToken: integer("lease_token"),
    pollIntervalMs: integer("poll_interval_ms").notNull().default(1000),
    isError: boolean("is_error").notNull().default(false),
    suspect: boolean("suspect").notNull().default(false),
    expired: boolean("expired").notNull().default(false),
    ttlMs: milliseconds("ttl_ms"),
    createdAt: instant("created_at").notNull().defaultNow(),
    updatedAt: instant("updated_at").notNull().defaultNow(),
    queuedAt: instant("queued_at").defaultNow(),
    wakeAt: instant("wake_at"),
    leaseUntil: instant("lease_until"),
    deadlineAt: instant("deadline_at"),
    finishedAt: instant("finished_at"),
    expiresAt: instant("expires_at"),
    progress: doublePrecision("progress"),
    total: doublePrecision("total"),
    progressAt: instant("progress_at"),
    worker: text("worker"),
    waitingFor: text("waiting_for").$type<WaitingFor>(),
    lastError: text("last_error"),
    createdBy: text("created_by"),
    idempotencyKey: text("idempotency_key"),
    retryOf: uuid("retry_of"),
    scopes: names("scopes"),
    arguments: json("arguments").notNull().default(sql`'{}'`),
    result: json("result").$type<CallToolResult>(),
    error: json("error").$type<TaskError>(),
    runs: integer("runs").notNull().default(0),
    limitKey: text("limit_key").notNull().default(""),
    hasChildren: boolean("has_children").notNull().default(false),
    originId: uuid("origin_id"),
    parentId: uuid("parent_id"),
    parentStep: text("parent_step"),
    parentIndex: integer("parent_index"),
    rootId: uuid("root_id"),
    depth: integer("depth"),
    alertFor: uuid("alert_for"),
    schedule: text("schedule"),
    scheduledAt: instant("scheduled_at"),
    traceparent: text("traceparent"),
    askedAt: instant("asked_at"),
    fromStep: text("from_step"),
    deadlineCredit: doublePrecision("deadline_credit"),
    clockStoppedAt: instant("clock_stopped_at"),
    treeId: uuid("tree_id"),
    hasMessages: boolean("has_messages"),
    leaseCopied: boolean("lease_copied"),
    hasUndo: boolean("has_undo"),
    undoOf: uuid("undo_of"),
    undoClosed: boolean("undo_closed"),
    undoWaits: boolean("undo_waits"),
    sentKey: text("sent_key"),
    uniqueKey: text("unique_key"),
    startedBy: text("started_by").array(),
    hookFor: uuid("hook_for"),
    reportedSteps: json("reported_steps"),
    heldFor: text("held_for"),
    edits: integer("edits"),
  },
  // No index names lease_until or the progress columns, so those writes stay HOT updates.
  (task) => [
    index("tasks_queue")
      .on(task.tool, task.owner, task.limitKey, task.priority.desc().nullsFirst(), task.queuedAt)
      .where(sql`queued_at is not null and not suspect and held_for is null`),
    index("tasks_held").on(task.heldFor).where(sql`held_for is not null and finished_at is null`),
    index("tasks_suspects").on(task.queuedAt).where(sql`queued_at is not null and suspect`),
    index("tasks_timers").on(task.wakeAt).where(sql`wake_at is not null`),
    // With the token, a claim's index entries go after the last claim's, not among dead entries.
    index("tasks_running").on(task.tool, task.leaseToken).where(sql`worker is not null`),
    // This and tasks_running cover every unfinished task. A claim writes to only one of the two.
    index("tasks_pending")
      .on(task.owner, task.deadlineAt)
      .where(sql`finished_at is null and worker is null`),
    index("tasks_expiry").on(task.expired, task.expiresAt).where(sql`expires_at is not null`),
    index("tasks_by_owner").on(task.owner, task.id).where(sql`not expired`),
    index("tasks_expired_by_owner").on(task.owner).where(sql`expired`),
    index("tasks_at_rest").on(task.tool).where(sql`queued_at is null and worker is null`),
    index("tasks_waiting")
      .on(sql`coalesce(waiting_for, 'outside')`, task.id)
      .where(sql`finished_at is null and worker is null and queued_at is null`),
    index("tasks_by_rare_status")
      .on(task.status, task.id)
      .where(sql`status in ('input_required', 'failed', 'cancelled')`),
    index("tasks_children")
      .on(task.parentId, task.parentStep, task.parentIndex)
      .where(sql`parent_id is not null`),
    index("tasks_turns")
      .on(task.parentId, task.parentStep, task.parentIndex)
      .where(sql`waiting_for = 'turn'`),
    index("tasks_adapter_expiry")
      .on(sql`(timezone('UTC', created_at) + ttl_ms * interval '1 ms')`)
      .where(sql`deadline_at is null and ttl_ms is not null`),
    index("tasks_of_adapters").on(task.id).where(sql`deadline_at is null`),
    index("tasks_retries").on(task.retryOf).where(sql`retry_of is not null`),
    index("tasks_undos").on(task.undoOf).where(sql`undo_of is not null`),
    index("tasks_open_undos")
      .on(task.owner)
      .where(
        sql`waiting_for = 'earlier' or (undo_of is not null and (status <> 'completed' or is_error) and undo_closed is null)`,
      ),
    uniqueIndex("tasks_idempotency")
      .on(task.owner, task.tool, task.idempotencyKey)
      .where(sql`idempotency_key is not null and not expired`),
    uniqueIndex("tasks_unique")
      .on(task.uniqueKey, task.owner, task.tool)
      .where(sql`unique_key is not null and finished_at is null`),
    uniqueIndex("tasks_unique_as_sent")
      .on(task.sentKey, task.owner, task.tool)
      .where(sql`sent_key is not null and finished_at is null`),
    check(
      "status_is_known",
      sql`status in ('working', 'input_required', 'completed', 'failed', 'cancelled')`,
    ),
    check(
      "state_fits_status",
      sql`case when status in ('working', 'input_required')
        then num_nonnulls(finished_at, expires_at, result, error) = 0 and not expired
          and num_nonnulls(queued_at, wake_at, worker) <= 1
        else finished_at is not null and num_nonnulls(queued_at, wake_at, worker) = 0 end`,
    ),
  ],
);

export const taskReference = () =>
  uuid("task_id")
    .notNull()
    .references(() => tasks.id, { onDelete: "cascade" });
