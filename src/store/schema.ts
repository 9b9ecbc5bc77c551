// The tables. Triggers, functions, views and the comment on each column are in migrations/.
import { sql } from "drizzle-orm";
import {
  bigint,
  boolean,
  check,
  customType,
  doublePrecision,
  index,
  integer,
  pgSchema,
  primaryKey,
  text,
  timestamp,
  uniqueIndex,
  uuid,
} from "drizzle-orm/pg-core";
import type { ToolResult } from "../task/result.js";
import type { TaskError, TaskStatus } from "../task/task.js";

// Not exported: drizzle-kit would emit CREATE SCHEMA, and the migrator has made it by then.
const taskledger = pgSchema("taskledger");

// `json`, since `jsonb` rejects U+0000 and half an emoji, and reorders keys. Drizzle's own
// json column parses what the driver has already parsed, which turns "123" into a number.
const json = customType<{ data: unknown; driverData: unknown }>({
  dataType: () => "json",
  toDriver: (value) => sql`${JSON.stringify(value)}::text::json`,
});

const instant = (name: string) => timestamp(name, { withTimezone: true });
const milliseconds = (name: string) => bigint(name, { mode: "number" });
const names = (name: string) => text(name).array().notNull().default(sql`'{}'`);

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
    waitingFor: text("waiting_for").$type<"sleep" | "answer" | "signal" | "outside">(),
    lastError: text("last_error"),
    createdBy: text("created_by"),
    idempotencyKey: text("idempotency_key"),
    retryOf: uuid("retry_of"),
    scopes: names("scopes"),
    arguments: json("arguments").notNull().default(sql`'{}'`),
    result: json("result").$type<ToolResult>(),
    error: json("error").$type<TaskError>(),
  },
  // No index names lease_until or the progress columns, so those writes stay HOT updates.
  (task) => [
    index("tasks_queue")
      .on(task.tool, task.owner, task.priority.desc().nullsFirst(), task.queuedAt)
      .where(sql`queued_at is not null and not suspect`),
    index("tasks_suspects").on(task.queuedAt).where(sql`queued_at is not null and suspect`),
    index("tasks_timers").on(task.wakeAt).where(sql`wake_at is not null`),
    index("tasks_running").on(task.tool).where(sql`worker is not null`),
    // With tasks_running, every unfinished task. A claim writes to only one of the two.
    index("tasks_pending")
      .on(task.owner, task.deadlineAt)
      .where(sql`finished_at is null and worker is null`),
    index("tasks_expiry").on(task.expired, task.expiresAt).where(sql`expires_at is not null`),
    index("tasks_by_owner").on(task.owner, task.id).where(sql`not expired`),
    index("tasks_by_rare_status")
      .on(task.status, task.id)
      .where(sql`status in ('input_required', 'failed', 'cancelled')`),
    uniqueIndex("tasks_idempotency")
      .on(task.owner, task.tool, task.idempotencyKey)
      .where(sql`idempotency_key is not null and not expired`),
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

const taskReference = () =>
  uuid("task_id")
    .notNull()
    .references(() => tasks.id, { onDelete: "cascade" });

export const taskSteps = taskledger.table(
  "task_steps",
  {
    taskId: taskReference(),
    kind: text("kind").$type<"step" | "sleep" | "signal" | "question">().notNull(),
    name: text("name").notNull(),
    state: text("state").$type<"waiting" | "done" | "timed_out">().notNull(),
    message: text("message"),
    request: json("request"),
    value: json("value"),
    createdAt: instant("created_at").notNull().default(sql`clock_timestamp()`),
    wakeAt: instant("wake_at"),
    settledAt: instant("settled_at"),
  },
  (step) => [
    primaryKey({ name: "task_steps_pkey", columns: [step.taskId, step.kind, step.name] }),
    check("kind_is_known", sql`kind in ('step', 'sleep', 'signal', 'question')`),
    check("state_is_known", sql`state in ('waiting', 'done', 'timed_out')`),
  ],
);

export const taskEvents = taskledger.table(
  "task_events",
  {
    id: bigint("id", { mode: "number" }).primaryKey().generatedAlwaysAsIdentity(),
    taskId: uuid("task_id"),
    at: instant("at").notNull().default(sql`clock_timestamp()`),
    event: text("event").notNull(),
    status: text("status").$type<TaskStatus>(),
    attempt: integer("attempt"),
    tool: text("tool"),
    owner: text("owner"),
    actor: text("actor").notNull(),
    dbUser: text("db_user").notNull().default(sql`session_user`),
    message: text("message"),
    detail: json("detail"),
  },
  (event) => [
    index("task_events_by_task").on(event.taskId),
    index("task_events_by_time").using("brin", event.at).with({ autosummarize: "on" }),
  ],
);

export const tools = taskledger.table("tools", {
  name: text("name").primaryKey(),
  maxAttempts: integer("max_attempts"),
  backoffMs: milliseconds("backoff_ms"),
  deadlineMs: milliseconds("deadline_ms"),
  ttlMs: milliseconds("ttl_ms"),
  pollIntervalMs: integer("poll_interval_ms"),
  priority: integer("priority"),
  concurrency: integer("concurrency"),
  runsOnWorker: boolean("runs_on_worker").notNull(),
});

export const workers = taskledger.table("workers", {
  id: text("id").primaryKey(),
  tools: names("tools"),
  concurrency: integer("concurrency").notNull(),
  startedAt: instant("started_at").notNull().defaultNow(),
  aliveUntil: instant("alive_until").notNull(),
});

export const apiKeys = taskledger.table("api_keys", {
  id: text("id").primaryKey(),
  hash: text("hash").notNull().unique(),
  owner: text("owner").notNull(),
  scopes: names("scopes"),
  createdAt: instant("created_at").notNull().defaultNow(),
  expiresAt: instant("expires_at"),
  revokedAt: instant("revoked_at"),
});

export const followers = taskledger.table(
  "followers",
  {
    taskId: taskReference(),
    session: text("session").notNull(),
    progressToken: json("progress_token").$type<string | number>(),
  },
  (follower) => [
    primaryKey({ name: "followers_pkey", columns: [follower.taskId, follower.session] }),
    index("followers_by_session").on(follower.session),
  ],
);

export const deliveries = taskledger.table(
  "deliveries",
  {
    taskId: taskReference(),
    session: text("session").notNull(),
    topic: text("topic").notNull(),
    stream: uuid("stream").notNull(),
    heldUntil: instant("held_until").notNull(),
  },
  (delivery) => [
    primaryKey({
      name: "deliveries_pkey",
      columns: [delivery.taskId, delivery.session, delivery.topic],
    }),
    index("deliveries_by_stream").on(delivery.stream),
  ],
);
