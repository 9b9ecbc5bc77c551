import { primaryKey, text } from "drizzle-orm/pg-core";
import { instant, taskledger } from "./columns.js";
import { schedules } from "./schedules.js";

export const manualRuns = taskledger.table(
  "manual_runs",
  {
    schedule: text("schedule")
      .notNull()
      .references(() => schedules.name, { onDelete: "cascade", onUpdate: "cascade" }),
    token: text("token").notNull(),
    startedAt: instant("started_at").notNull().defaultNow(),
  },
  (run) => [primaryKey({ name: "manual_runs_pkey", columns: [run.schedule, run.token] })],
);
