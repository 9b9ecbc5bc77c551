import { bigint, integer, primaryKey, text } from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";
import { taskReference } from "./tasks.js";

export const taskLogs = taskledger.table(
  "task_logs",
  {
    taskId: taskReference(),
    id: bigint("id", { mode: "number" }).notNull().generatedAlwaysAsIdentity(),
    at: instant("at").notNull(),
    attempt: integer("attempt").notNull(),
    step: text("step"),
    level: text("level", { enum: ["debug", "info", "warn", "error"] }).notNull(),
    message: text("message").notNull(),
    fields: json("fields").$type<Record<string, unknown>>(),
    stack: text("stack"),
    key: text("key").notNull(),
    position: integer("position").array(),
  },
  (line) => [primaryKey({ name: "task_logs_pkey", columns: [line.taskId, line.key] })],
);
