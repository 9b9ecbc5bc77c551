import { defineConfig } from "drizzle-kit";

export default defineConfig({
  dialect: "postgresql",
  schema: "./src/store/schema.ts",
  out: "./migrations",
  schemaFilter: ["taskledger"],
  migrations: { schema: "taskledger", table: "migrations" },
  dbCredentials: { url: process.env.DATABASE_URL ?? "" },
});
