import { sql } from "drizzle-orm";
import { index, primaryKey, text, uuid } from "drizzle-orm/pg-core";
import { instant, taskledger } from "./columns.js";
import { taskReference } from "./tasks.js";

export const withdrawnQuestions = taskledger.table(
  "withdrawn_questions",
  {
    taskId: taskReference(),
    name: text("name").notNull(),
    firstName: text("first_name").notNull(),
    rootId: uuid("root_id"),
    approvers: text("approvers"),
    at: instant("at").notNull(),
  },
  (row) => [
    primaryKey({ name: "withdrawn_questions_pkey", columns: [row.taskId, row.name] }),
    index("withdrawn_questions_by_root").on(row.rootId, row.at).where(sql`root_id is not null`),
    index("withdrawn_questions_approvals").on(row.at).where(sql`approvers is not null`),
  ],
);
