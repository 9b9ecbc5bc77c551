import { sql } from "drizzle-orm";
import { bigint, index, integer, text, uuid } from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";
import type { TaskStatus } from "./statuses.js";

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
    sourceIds: uuid("source_ids").array(),
  },
  (event) => [
    index("task_events_by_task").on(event.taskId),
    index("task_events_by_time").using("brin", event.at).with({ autosummarize: "on" }),
  ],
);
