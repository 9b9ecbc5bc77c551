// The tool methods and the tasks extension of MCP 2026-07-28.

import { CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY } from "@modelcontextprotocol/server";
import { TASKS_EXTENSION_ID } from "@modelcontextprotocol/server/ext/tasks";
import { z } from "zod";
import { parseInput } from "../../errors.js";
import { toDetailedTask, toExtensionTask } from "../../task/extension-task.js";
import { parseArguments } from "../../tools/tool.js";
import { askable, modesOf } from "../askable.js";
import { admit, callParams, callPlainly, type Prelude, taskParams } from "../call.js";
import { showsNoStatus } from "../capabilities.js";
import { withPageLink } from "../page-link.js";
import { needsAnswer } from "../receipt.js";
import type { Method, Service } from "../request.js";
import { RpcError } from "../rpc.js";
import type { Call } from "../waiting-call.js";
import { askFirst } from "./ask-first.js";
import { nextRound, resumeCall } from "./call-rounds.js";
import { listen } from "./listen.js";
import { checkParamHeaders } from "./param-headers.js";
import { decodeState, type Round } from "./request-state.js";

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
    const state = decodeState(admitted, params.requestState);
    let round: Round = { inputResponses: params.inputResponses ?? {}, state };
    const modes = modesOf(capabilitiesIn(given));
    const canBeAsked = modes.form;
    const plain = (): Call =>
      (canBeAsked || modes.url) && service.db
        ? { ...admitted, modes, nextRound: nextRound(service, admitted, round) }
        : admitted;
    // Resume even if this request declares tasks, since some clients declare them inconsistently.
    if (state.task) {
      const resumed = await resumeCall(
        service,
        plain(),
        state.task,
        round.inputResponses,
        incoming,
      );
      if (resumed) return resumed;
      // An equal call has taken the task, and these answers were for that task.
      round = { inputResponses: {}, state };
    }

    const prelude: Prelude | undefined =
      tool.kind === "queued" && tool.askFirst && canBeAsked
        ? (args) => askFirst({ ...admitted, tool }, args, round, service.log)
        : undefined;

    if (tool.kind === "inline" || state.task || !declaresTasks(given)) {
      if (tool.taskSupport === "required")
        throw needsTasks(`${tool.name} runs only as a task, and`);
      return callPlainly(service, { ...plain(), lost: state.task }, incoming, prelude);
    }
    const args = await parseArguments(tool, request.arguments);
    const early = await prelude?.(args);
    if (early) return early;
    const { task } = await tasks.start(tool, args, request);
    return { resultType: "task", ...toExtensionTask(withPageLink(task, incoming)) };
  };

  const extension: Record<string, Method> = {
    async "tasks/get"(params, incoming) {
      const { taskId } = parseInput(taskParams, params, "params");
      const task = await tasks.get(taskId, incoming.caller, true);
      const questions = askable(task.questions, modesOf(capabilitiesIn(params)), incoming);
      if (
        task.questions.length > 0 &&
        questions.length === 0 &&
        showsNoStatus(metaOf(params)[CLIENT_INFO_META_KEY])
      )
        throw needsAnswer(task, incoming);
      return toDetailedTask({ ...withPageLink(task, incoming), questions }, true);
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
    return listen(service, notifications, modesOf(capabilitiesIn(params)), incoming);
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
