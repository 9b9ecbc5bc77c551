// The tool methods and the tasks extension of MCP 2026-07-28.
import { CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY } from "@modelcontextprotocol/server";
import { TASKS_EXTENSION_ID } from "@modelcontextprotocol/server/ext/tasks";
import { z } from "zod";
import { parseInput } from "../../errors.js";
import { toDetailedTask, toExtensionTask } from "../../task/extension-task.js";
import { parseArguments } from "../../tools/tool.js";
import { admit, callParams, callPlainly, type Prelude, taskParams } from "../call.js";
import { acceptsForms, showsNoStatus } from "../capabilities.js";
import { needsAnswer } from "../receipt.js";
import type { Method, Service } from "../request.js";
import { RpcError } from "../rpc.js";
import { askFirst } from "./ask-first.js";
import { listen } from "./listen.js";
import { checkParamHeaders } from "./param-headers.js";

const MISSING_CAPABILITY = -32021;
const MAX_LISTENED_TASKS = 1000;

const inputResponses = z.record(z.string(), z.unknown());
const roundParams = callParams.extend({
  inputResponses: inputResponses.optional(),
  requestState: z.string().optional(),
});
const updateParams = taskParams.extend({ inputResponses });
const listenParams = z.object({
  notifications: z.object({
    taskIds: z.array(z.string()).max(MAX_LISTENED_TASKS).optional(),
    toolsListChanged: z.boolean().optional(),
    resourcesListChanged: z.boolean().optional(),
    promptsListChanged: z.boolean().optional(),
  }),
});

/** The SDK has checked that every request carries it. */
function metaOf(params: unknown): Record<string, object> {
  return (params as { _meta: Record<string, object> })._meta;
}

function capabilitiesIn(params: unknown): { extensions?: Record<string, unknown> } {
  return metaOf(params)[CLIENT_CAPABILITIES_META_KEY] ?? {};
}

function declaresTasks(params: unknown): boolean {
  return capabilitiesIn(params).extensions?.[TASKS_EXTENSION_ID] !== undefined;
}

function needsTasks(what: string): RpcError {
  return new RpcError(
    {
      code: MISSING_CAPABILITY,
      message: `${what} needs a request that declares the ${TASKS_EXTENSION_ID} extension.`,
      data: { requiredCapabilities: { extensions: { [TASKS_EXTENSION_ID]: {} } } },
    },
    400,
  );
}

export function methods2026(service: Service): Map<string, Method> {
  const { tasks } = service;

  const call: Method = async (given, incoming) => {
    const params = parseInput(roundParams, given, "params");
    const admitted = admit(service, params, incoming);
    const { tool, request } = admitted;
    checkParamHeaders(tool.listing.inputSchema, request.arguments, incoming.request.headers);
    const prelude: Prelude | undefined =
      tool.kind === "queued" && tool.askFirst && acceptsForms(capabilitiesIn(given))
        ? (args) => askFirst({ ...admitted, tool }, args, params, service.log)
        : undefined;

    if (tool.kind === "inline" || !declaresTasks(given)) {
      if (tool.taskSupport === "required")
        throw needsTasks(`${tool.name} runs only as a task, and`);
      return callPlainly(service, admitted, incoming, prelude);
    }
    const args = await parseArguments(tool, request.arguments);
    return (
      (await prelude?.(args)) ?? {
        resultType: "task",
        ...toExtensionTask(await tasks.start(tool, args, request)),
      }
    );
  };

  const extension: Record<string, Method> = {
    async "tasks/get"(params, { caller }) {
      const task = await tasks.get(parseInput(taskParams, params, "params").taskId, caller, true);
      const canBeAsked = acceptsForms(capabilitiesIn(params));
      if (
        task.questions.length > 0 &&
        !canBeAsked &&
        showsNoStatus(metaOf(params)[CLIENT_INFO_META_KEY])
      )
        throw needsAnswer(task);
      return toDetailedTask(task, canBeAsked);
    },
    async "tasks/update"(given, { caller }) {
      const params = parseInput(updateParams, given, "params");
      await tasks.answer(params.taskId, caller, params.inputResponses);
      return {};
    },
    async "tasks/cancel"(params, { caller }) {
      await tasks.cancel(parseInput(taskParams, params, "params").taskId, caller);
      return {};
    },
  };

  const subscribe: Method = async (params, incoming) => {
    const { notifications } = parseInput(listenParams, params, "params");
    if (notifications.taskIds && !declaresTasks(params)) throw needsTasks("subscriptions/listen");
    return listen(service, notifications, acceptsForms(capabilitiesIn(params)), incoming);
  };

  const methods = new Map([
    ["tools/call", call],
    ["subscriptions/listen", subscribe],
  ]);
  for (const [name, method] of Object.entries(extension)) {
    methods.set(name, (params, incoming) =>
      declaresTasks(params) ? method(params, incoming) : Promise.reject(needsTasks(name)),
    );
  }
  return methods;
}
