import { index, integer, primaryKey, text, uuid } from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";

export const selections = taskledger.table(
  "selections",
  {
    id: text("id").primaryKey(),
    counts: json("counts").notNull(),
    expiresAt: instant("expires_at").notNull(),
  },
  (selection) => [index("selections_expiry").on(selection.expiresAt)],
);

export const selectionBatches = taskledger.table(
  "selection_batches",
  {
    selectionId: text("selection_id")
      .notNull()
      .references(() => selections.id, { onDelete: "cascade" }),
    number: integer("number").notNull(),
    taskIds: uuid("task_ids").array().notNull(),
    outcome: json("outcome"),
  },
  (batch) => [
    primaryKey({ name: "selection_batches_pkey", columns: [batch.selectionId, batch.number] }),
  ],
);
