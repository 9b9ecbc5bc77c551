import { sql } from "drizzle-orm";
import { bigint, primaryKey } from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";
import { taskReference } from "./tasks.js";

export const taskMessages = taskledger.table(
  "task_messages",
  {
    taskId: taskReference(),
    id: bigint("id", { mode: "number" }).notNull().generatedAlwaysAsIdentity(),
    sentAt: instant("sent_at").notNull().default(sql`clock_timestamp()`),
    value: json("value").notNull(),
  },
  (message) => [primaryKey({ name: "task_messages_pkey", columns: [message.taskId, message.id] })],
);
