import { sql } from "drizzle-orm";
import { bigint, customType, pgSchema, text, timestamp } from "drizzle-orm/pg-core";

// Not in index.ts: drizzle-kit would emit CREATE SCHEMA, and the migrator has made it by then.
export const taskledger = pgSchema("taskledger");

// `json`, since `jsonb` rejects U+0000 and half an emoji, and reorders keys. Drizzle's own
// json column parses what the driver has already parsed, which turns "123" into a number.
export const json = customType<{ data: unknown; driverData: unknown }>({
  dataType: () => "json",
  toDriver: (value) => sql`${JSON.stringify(value)}::text::json`,
});

export const instant = (name: string) => timestamp(name, { withTimezone: true });
export const milliseconds = (name: string) => bigint(name, { mode: "number" });
export const names = (name: string) => text(name).array().notNull().default(sql`'{}'`);
