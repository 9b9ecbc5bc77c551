// An existing Hono application that gains /tasks/mcp, /tasks/api and /tasks/console.
import { createHash } from "node:crypto";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { defineTask, openLedger, z } from "taskledger";

const checksum = defineTask({
  name: "checksum",
  description: "Gives the SHA-256 of a text",
  input: z.object({ text: z.string() }),
  taskSupport: "optional",
  handler: ({ text }) => createHash("sha256").update(text).digest("hex"),
});

const ledger = await openLedger({ databaseUrl: process.env.DATABASE_URL, tools: [checksum] });
await ledger.startWorker();

const app = new Hono()
  .get("/", (c) => c.text("The application's own page"))
  // Its own routes can start tasks too.
  .post("/checksums", async (c) =>
    c.json({ taskId: await ledger.submit("checksum", { text: await c.req.text() }) }, 202),
  )
  .route("/tasks", ledger.app);

serve(
  { fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) },
  ({ port }) => console.log(`Listening on http://127.0.0.1:${port}/tasks/mcp`),
);

process.once("SIGTERM", () => ledger.close().then(() => process.exit()));
