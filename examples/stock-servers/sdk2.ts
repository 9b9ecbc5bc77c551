// An ordinary server of @modelcontextprotocol/server. Only its task store is ours.
import { serve } from "@hono/node-server";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { drizzle } from "drizzle-orm/postgres-js";
import { drizzleExtensionStore } from "taskledger/adapters";
import { z } from "zod";

const store = drizzleExtensionStore(drizzle(process.env.DATABASE_URL ?? ""));
const tasks = new TasksExtension(store, { defaultPollIntervalMs: 1000 });

const handler = createMcpHandler(() => {
  const server = new McpServer({ name: "stock", version: "1.0.0" }, { extensions: [tasks] });
  server.registerTool(
    "transcribe",
    { inputSchema: z.object({ recording: z.string() }) },
    // Hand the task's id to whatever does the work. It calls store.context() and store.complete().
    (args, ctx) => tasks.create(ctx, { context: args }),
  );
  return server;
});

serve(
  {
    fetch: (request) => handler.fetch(request),
    hostname: "127.0.0.1",
    port: Number(process.env.PORT ?? 3000),
  },
  ({ port }) => console.log(`Listening on http://127.0.0.1:${port}/mcp`),
);
