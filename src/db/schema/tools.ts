import { sql } from "drizzle-orm";
import { boolean, doublePrecision, index, integer, text } from "drizzle-orm/pg-core";
import { instant, json, milliseconds, names, taskledger } from "./columns.js";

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
  requiredScopes: names("required_scopes"),
  messageSchema: json("message_schema").$type<object>(),
  limits: json("limits").$type<object[]>(),
  onFailure: text("on_failure"),
  paused: boolean("paused").notNull().default(false),
  pausedAt: instant("paused_at"),
  pausedSeconds: doublePrecision("paused_seconds"),
  uniquePath: text("unique_path"),
  uniqueDefaults: json("unique_defaults").$type<object>(),
  keysGiven: boolean("keys_given"),
  server: text("server"),
  serverTool: text("server_tool"),
  description: json("description").$type<string>(),
  inputSchema: json("input_schema").$type<object>(),
  unlisted: boolean("unlisted"),
});

export const rateBuckets = taskledger.table(
  "rate_buckets",
  {
    id: text("id").primaryKey(),
    nextAt: instant("next_at").notNull(),
    releaseAt: instant("release_at"),
  },
  (bucket) => [index("rate_buckets_due").on(bucket.releaseAt).where(sql`release_at is not null`)],
);
