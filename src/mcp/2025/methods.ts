// The tool and task methods of MCP 2025-11-25.
import { RELATED_TASK_META_KEY } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { LedgerError, parseInput } from "../../errors.js";
import { toSdkTask } from "../../task/sdk-task.js";
import { failureOf, isFinal, METHOD_NOT_FOUND } from "../../task/task.js";
import { parseArguments } from "../../tools/tool.js";
import { admit, callParams, callPlainly, taskParams } from "../call.js";
import { withPageLink } from "../page-link.js";
import { needsAnswer } from "../receipt.js";
import type { McpRequest, Method, Service } from "../request.js";
import { RpcError } from "../rpc.js";
import type { Call } from "../waiting-call.js";
import { CallForms } from "./call-forms.js";
import { keyOf } from "./cancellations.js";
import { type Session, sessionOf } from "./session.js";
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

  /** What a session adds to a plain call. */
  function inSession(session: Session | undefined, incoming: McpRequest): Partial<Call> {
    if (!session) return {};
    const { db, log, settings } = service;
    const waitMs = settings.builtinTools ? settings.callWait : undefined;
    return {
      showsStatus: session.showsStatus,
      modes: session.modes,
      session: { key: session.key, requestKey: () => keyOf(incoming, incoming.id) },
      formsOn:
        db && session.canBeAsked && incoming.takesEvents
          ? (stream) => new CallForms(db, session, stream, log, waitMs)
          : undefined,
    };
  }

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
    const session = sessionOf(incoming);
    if (tool.kind === "inline" || !params.task)
      return callPlainly(service, { ...admitted, ...inSession(session, incoming) }, incoming);

    const args = await parseArguments(tool, request.arguments);
    const { task } = await tasks.start(tool, args, {
      ...request,
      ttlMs: params.task.ttl ?? undefined,
    });
    if (session) sessionStreams?.follow(session, task.id, admitted.progressToken);
    return {
      task: toSdkTask(withPageLink(task, incoming)),
      _meta: { [RELATED_TASK_META_KEY]: { taskId: task.id } },
    };
  };

  const get: Method = async (params, incoming) => {
    const task = await tasks.get(
      parseInput(taskParams, params, "params").taskId,
      incoming.caller,
      false,
    );
    // A client that only polls must get the questions too, whichever session made the task.
    const session = task.questions.length > 0 ? sessionOf(incoming) : undefined;
    if (session && !session.showsStatus) throw needsAnswer(task, incoming);
    if (session?.canBeAsked) sessionStreams?.follow(session, task.id);
    return toSdkTask(withPageLink(task, incoming));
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

  const list: Method = async (params, incoming) => {
    const page = await tasks.list(
      incoming.caller,
      parseInput(listParams, params, "params")?.cursor ?? undefined,
    );
    return { ...page, tasks: page.tasks.map((task) => toSdkTask(withPageLink(task, incoming))) };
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
