import { text } from "drizzle-orm/pg-core";
import { instant, names, taskledger } from "./columns.js";

export const apiKeys = taskledger.table("api_keys", {
  id: text("id").primaryKey(),
  hash: text("hash").notNull().unique(),
  owner: text("owner").notNull(),
  scopes: names("scopes"),
  createdAt: instant("created_at").notNull().defaultNow(),
  expiresAt: instant("expires_at"),
  revokedAt: instant("revoked_at"),
});
