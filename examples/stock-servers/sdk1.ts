// An ordinary server of @modelcontextprotocol/sdk. Only its task store is ours.
import { serve } from "@hono/node-server";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { drizzle } from "drizzle-orm/postgres-js";
import { createTaskStore, drizzleTaskAdapter } from "taskledger/adapters";
import { z } from "zod";

const db = drizzle(process.env.DATABASE_URL ?? "");
const taskStore = createTaskStore(drizzleTaskAdapter(db), { defaultTtlMs: 86_400_000 });

function createServer(): McpServer {
  const server = new McpServer(
    { name: "stock", version: "1.0.0" },
    { taskStore, capabilities: { tasks: { cancel: {}, requests: { tools: { call: {} } } } } },
  );
  server.experimental.tasks.registerToolTask(
    "transcribe",
    { inputSchema: { recording: z.string() }, execution: { taskSupport: "required" } },
    {
      // Hand the task's id to whatever does the work. It calls taskStore.storeTaskResult().
      createTask: async (_args, extra) => ({
        task: await extra.taskStore.createTask({ ttl: extra.taskRequestedTtl }),
      }),
      getTask: (_args, extra) => extra.taskStore.getTask(extra.taskId),
      getTaskResult: async (_args, extra) =>
        (await extra.taskStore.getTaskResult(extra.taskId)) as CallToolResult,
    },
  );
  return server;
}

// Stateless: a task that belongs to a session would be lost with it.
async function fetch(request: Request): Promise<Response> {
  const transport = new WebStandardStreamableHTTPServerTransport();
  await createServer().connect(transport);
  return transport.handleRequest(request);
}

serve({ fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`Listening on http://127.0.0.1:${port}/mcp`),
);
