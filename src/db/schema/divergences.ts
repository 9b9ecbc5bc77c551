import { boolean, index, primaryKey, text, uuid } from "drizzle-orm/pg-core";
import { instant, taskledger } from "./columns.js";
import { taskReference } from "./tasks.js";

export const divergences = taskledger.table(
  "divergences",
  {
    taskId: taskReference(),
    since: instant("since").notNull().defaultNow(),
    strayed: boolean("strayed").notNull(),
    cause: text("cause").notNull(),
    rootId: uuid("root_id"),
    heldIds: uuid("held_ids").array().notNull(),
    deadlines: instant("deadlines").array().notNull(),
  },
  (row) => [
    primaryKey({ name: "divergences_pkey", columns: [row.taskId] }),
    index("divergences_by_root").on(row.rootId),
  ],
);
