import { sql } from "drizzle-orm";
import {
  bigint,
  boolean,
  customType,
  index,
  integer,
  primaryKey,
  text,
  uuid,
} from "drizzle-orm/pg-core";
import { instant, taskledger } from "./columns.js";
import { taskReference } from "./tasks.js";

const bytea = customType<{ data: Uint8Array }>({ dataType: () => "bytea" });

export const taskFiles = taskledger.table(
  "task_files",
  {
    taskId: taskReference(),
    name: text("name").notNull(),
    mimeType: text("mime_type").notNull(),
    size: bigint("size", { mode: "number" }).notNull().default(0),
    whole: boolean("whole").notNull().default(false),
    createdAt: instant("created_at").notNull().default(sql`clock_timestamp()`),
    contentId: uuid("content_id").notNull().defaultRandom(),
    firstTaskId: uuid("first_task_id"),
    lastWrite: uuid("last_write"),
  },
  (file) => [
    primaryKey({ name: "task_files_pkey", columns: [file.taskId, file.name] }),
    index("task_files_by_content").on(file.contentId),
    index("task_files_resumed")
      .on(file.firstTaskId, file.name)
      .where(sql`first_task_id is not null`),
  ],
);

export const fileChunks = taskledger.table(
  "file_chunks",
  {
    contentId: uuid("content_id").notNull(),
    start: bigint("start", { mode: "number" }).notNull(),
    seq: integer("seq"),
    count: integer("count"),
    step: text("step"),
    data: bytea("data").notNull(),
  },
  (chunk) => [
    primaryKey({ name: "file_chunks_pkey", columns: [chunk.contentId, chunk.start] }),
    index("file_chunks_positions").on(chunk.contentId).where(sql`seq is not null`),
  ],
);

export const fileRemovals = taskledger.table("file_removals", {
  id: bigint("id", { mode: "number" }).primaryKey().generatedAlwaysAsIdentity(),
  contentId: uuid("content_id").notNull(),
});
