// A stateless McpServer of SDK 1 on its in-memory store, as the SDK's own examples build one.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const taskStore = new InMemoryTaskStore();
const capabilities = { tasks: { requests: { tools: { call: {} } } } };
const config = { inputSchema: { n: z.number() }, execution: { taskSupport: "required" } };
const handlers = {
  createTask: async (_, extra) => ({ task: await extra.taskStore.createTask({}) }),
  getTask: (_, extra) => extra.taskStore.getTask(extra.taskId),
  getTaskResult: (_, extra) => extra.taskStore.getTaskResult(extra.taskId),
};

const http = createServer(async (request, response) => {
  const server = new McpServer({ name: "stock", version: "0" }, { capabilities, taskStore });
  server.experimental.tasks.registerToolTask("noop", config, handlers);
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response, await json(request));
});
http.listen(0, "127.0.0.1", () =>
  process.send({ value: `http://127.0.0.1:${http.address().port}` }),
);
process.on("disconnect", () => process.exit());
