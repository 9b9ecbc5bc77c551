// The tool and task methods of MCP 2025-11-25.
import { RELATED_TASK_META_KEY } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { LedgerError, parseInput } from "../../errors.js";
import { toSdkTask } from "../../task/sdk-task.js";
import { failureOf, isFinal } from "../../task/task.js";
import { parseArguments } from "../../tools/tool.js";
import { admit, callParams, callPlainly, taskParams } from "../call.js";
import { needsAnswer } from "../receipt.js";
import type { Method, Service } from "../request.js";
import { METHOD_NOT_FOUND, RpcError } from "../rpc.js";
import { sessionOf } from "./session.js";
import type { SessionStreams } from "./session-streams.js";

const taskCallParams = callParams.extend({
  task: z.object({ ttl: z.number().nullish() }).nullish(),
});
const listParams = z.object({ cursor: z.string().nullish() }).nullish();

export function methods2025(
  service: Service,
  sessionStreams: SessionStreams | undefined,
): Map<string, Method> {
  const { tasks } = service;

  const call: Method = async (given, incoming) => {
    const params = parseInput(taskCallParams, given, "params");
    const admitted = admit(service, params, incoming);
    const { tool, request } = admitted;
    if (tool.taskSupport === (params.task ? "forbidden" : "required")) {
      const message = params.task
        ? `${tool.name} is answered at once. Call it without "task".`
        : `${tool.name} runs only as a task. Call it with "task", from a client that supports MCP tasks.`;
      throw new RpcError({ code: METHOD_NOT_FOUND, message });
    }
    if (tool.kind === "inline") return callPlainly(service, admitted, incoming);
    const session = sessionOf(incoming);
    if (!params.task)
      return callPlainly(service, { ...admitted, showsStatus: session?.showsStatus }, incoming);

    const args = await parseArguments(tool, request.arguments);
    const task = await tasks.start(tool, args, { ...request, ttlMs: params.task.ttl ?? undefined });
    if (session) sessionStreams?.follow(session, task.id, admitted.progressToken);
    return { task: toSdkTask(task), _meta: { [RELATED_TASK_META_KEY]: { taskId: task.id } } };
  };

  const get: Method = async (params, incoming) => {
    const task = await tasks.get(
      parseInput(taskParams, params, "params").taskId,
      incoming.caller,
      false,
    );
    // A client that only polls must get the questions too, whichever session made the task.
    const session = task.questions.length > 0 ? sessionOf(incoming) : undefined;
    if (session && !session.showsStatus) throw needsAnswer(task);
    if (session?.canBeAsked) sessionStreams?.follow(session, task.id);
    return toSdkTask(task);
  };

  const result: Method = async (params, incoming) => {
    const { caller } = incoming;
    let task = await tasks.get(parseInput(taskParams, params, "params").taskId, caller, true);
    if (!isFinal(task.status)) {
      const stream = incoming.stream();
      const session = incoming.takesEvents ? sessionOf(incoming) : undefined;
      const tell = session && (await sessionStreams?.carry(session, stream, task));
      task = await tasks.wait(task, caller, stream.signal, tell);
      if (!isFinal(task.status)) throw stream.signal.reason;
    }
    const outcome = task.result ?? (task.status === "completed" ? { content: [] } : undefined);
    if (!outcome) throw new RpcError(failureOf(task));
    return {
      ...outcome,
      ...(task.status === "failed" && { isError: true }),
      _meta: { ...outcome._meta, [RELATED_TASK_META_KEY]: { taskId: task.id } },
    };
  };

  const list: Method = async (params, { caller }) => {
    const page = await tasks.list(
      caller,
      parseInput(listParams, params, "params")?.cursor ?? undefined,
    );
    return { ...page, tasks: page.tasks.map(toSdkTask) };
  };

  const cancel: Method = async (params, { caller }) => {
    const { taskId } = parseInput(taskParams, params, "params");
    const cancelled = await tasks.cancel(taskId, caller);
    const task = toSdkTask(await tasks.get(taskId, caller, false));
    if (cancelled) return task;
    throw new LedgerError("conflict", `Cannot cancel the task: it is already ${task.status}.`);
  };

  const methods = new Map([
    ["tools/call", call],
    ["tasks/get", get],
    ["tasks/result", result],
    ["tasks/cancel", cancel],
  ]);
  return tasks.canList ? methods.set("tasks/list", list) : methods;
}
