// The official MCP client, connected to a running server. It is slow to load, so import it late.
import { Client, ProtocolError, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import pLimit from "p-limit";
import type { TaskStatus } from "../db/schema/statuses.js";
import { LedgerError, messageOf, type TaskError } from "../errors.js";
import type { Answer, Form } from "../task/question.js";
import type { ToolResult } from "../task/result.js";
import { INTERNAL_ERROR } from "../task/task.js";
import { LONGEST_TIMER_MS } from "../units.js";
import { VERSION } from "../version.js";
import type { Prompt } from "./prompt.js";
import type { Remote } from "./remote.js";

export interface PolledTask {
  status: TaskStatus;
  statusMessage?: string;
  inputRequests?: Record<string, { params: Form }>;
  result?: ToolResult;
  error?: TaskError;
}

export interface McpClient {
  call(tool: string, args: object): Promise<{ taskId: string } | { result: ToolResult }>;
  get(taskId: string): Promise<PolledTask>;
  answer(taskId: string, answers: Record<string, Answer>): Promise<void>;
}

/** `prompt` gets the questions that a tool asks before it starts. */
export async function connect(remote: Remote, prompt: Prompt): Promise<McpClient> {
  const tasks = new TasksClientExtension();
  const client = new Client(
    { name: "taskledger", version: VERSION },
    {
      capabilities: { elicitation: { form: {} } },
      extensions: [tasks],
      inputRequired: { maxRounds: Infinity },
      versionNegotiation: { mode: { pin: "2026-07-28" } },
    },
  );
  // The client asks a round's questions all at once, but a terminal can take only one at a time.
  const oneAtATime = pLimit(1);
  let unanswered = false;
  client.setRequestHandler("elicitation/create", ({ params }, { mcpReq }) =>
    oneAtATime(async () => {
      const answer =
        !unanswered && (await prompt.ask({ ...(params as Form), name: String(mcpReq.id) }));
      if (answer) return answer as never;
      unanswered = true;
      throw new LedgerError("invalid", "The tool cannot start without an answer.");
    }),
  );
  const transport = new StreamableHTTPClientTransport(new URL(`${remote.base}/mcp`), {
    fetch: async (url, init) => refuseFailure(url, await remote.fetch(url, init)),
  });
  await client.connect(transport).catch(rethrow);

  return {
    async call(name, args) {
      const { tools } = await client.listTools().catch(rethrow);
      const tool = tools.find((each) => each.name === name);
      if (!tool) {
        const known = tools.map((each) => each.name).join(", ");
        throw new LedgerError("invalid", `Unknown tool: ${name}. The server has ${known}.`);
      }
      // An inline tool may take long, and a result is printed even if it does not fit its schema.
      const toolDefinition = { ...tool, outputSchema: undefined };
      const outcome = await tasks
        .callTool({ name, arguments: { ...args } }, { toolDefinition, timeout: LONGEST_TIMER_MS })
        .catch(rethrow);
      if (outcome.kind === "task") return { taskId: outcome.task.taskId };
      // The client strips `resultType` from a direct result but not from a task's, so restore it.
      return { result: { ...outcome.result, resultType: "complete" } as ToolResult };
    },
    get: (taskId) => tasks.get(taskId).catch(rethrow) as Promise<PolledTask>,
    answer: (taskId, answers) => tasks.update(taskId, answers as never).catch(rethrow),
  };
}

/** The client would quote the whole body, or answer a missing scope by starting OAuth. */
async function refuseFailure(url: string | URL, response: Response): Promise<Response> {
  if (response.ok) return response;
  const body = (await response.json().catch(() => null)) as { error?: TaskError } | null;
  throw new LedgerError(
    response.status >= 500 ? "unavailable" : "invalid",
    body?.error?.message ?? `${url} answered with HTTP ${response.status}.`,
  );
}

/** Anything but a refusal by the server counts as an outage, such as a truncated reply. */
function rethrow(error: Error): never {
  const refusal = [error, error.cause].find((each) => each instanceof LedgerError);
  if (refusal) throw refusal;
  const refused = error instanceof ProtocolError && error.code !== INTERNAL_ERROR;
  throw new LedgerError(refused ? "invalid" : "unavailable", messageOf(error));
}
