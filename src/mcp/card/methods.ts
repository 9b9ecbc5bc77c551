// What MCP Apps changes in the methods of both protocol versions.
import { LedgerError } from "../../errors.js";
import { type ToolResult, text } from "../../task/result.js";
import { isFinal } from "../../task/task.js";
import { UNCACHED } from "../passthrough.js";
import { JOINED_META } from "../receipt.js";
import type { McpRequest, Method, Service } from "../request.js";
import { CARD_URI, VIEW_TYPE } from "./apps.js";
import { cardDocument } from "./document.js";
import { hasCard, isForViewsOnly, nameForView, offersCard, WAIT_TOOL } from "./listings.js";
import { markReported } from "./store.js";
import { CARD_TOOLS, type CardService } from "./tools.js";
import { TASK_ID_META } from "./view/contract.js";

/** A card is blank until its call returns, and many hosts draw it only then. */
const CARD_WAIT_MS = 3000;

const CARD_NOTE =
  "The user sees this task in a live card, where they can answer its questions and cancel it.";

const CARD = {
  uri: CARD_URI,
  mimeType: VIEW_TYPE,
  // It names no `csp`, so a host lets it reach nothing. It draws its own border, once it appears.
  _meta: { ui: { prefersBorder: false } },
};

interface Wire {
  version: 2025 | 2026;
  declaresApps(params: unknown, incoming: McpRequest): boolean;
  /** Builds this protocol version's `tools/call` for another service. */
  callIn(service: Service): Method | undefined;
}

/** Wraps those of `methods` whose answer depends on whether the client has Apps. */
export function addApps(service: Service, methods: Map<string, Method>, wire: Wire): void {
  function wrap(name: string, variants: (method: Method) => [Method, Method]): void {
    const method = methods.get(name);
    if (!method) return;
    const [withApps, without] = variants(method);
    methods.set(name, (params, incoming) =>
      (wire.declaresApps(params, incoming) ? withApps : without)(params, incoming),
    );
  }

  wrap("tools/call", (call) => [
    byViewsNames(service, offersCard(service) ? callWithCard(service, call, wire) : call),
    async (params, incoming) => {
      const tool = service.tools.get(Object(params).name);
      if (!tool || !isForViewsOnly(tool.listing)) return call(params, incoming);
      throw new LedgerError("invalid", `Unknown tool: ${tool.name}`);
    },
  ]);
  wrap("resources/templates/list", (list) => [list, withoutViews(list, "resourceTemplates")]);
  wrap("resources/list", (list) => [
    offersCard(service) ? listWithCard(list) : list,
    withoutViews(list, "resources"),
  ]);
  if (!offersCard(service)) return;
  wrap("resources/read", (read) => [
    async (params, incoming) => {
      if (Object(params).uri !== CARD_URI) return read(params, incoming);
      const contents = [{ ...CARD, text: await cardDocument() }];
      return { contents, ...(wire.version === 2026 && UNCACHED) };
    },
    read,
  ]);
}

function byViewsNames(service: Service, call: Method): Method {
  return (params, incoming) => {
    const name = nameForView(service, String(Object(params).name));
    return call(name === undefined ? params : { ...Object(params), name }, incoming);
  };
}

function callWithCard(service: CardService, call: Method, wire: Wire): Method {
  const { db, tasks, settings } = service;
  const callWait = Math.min(settings.callWait, CARD_WAIT_MS);
  const callBriefly = wire.callIn({ ...service, settings: { ...settings, callWait } }) ?? call;

  return async (params, incoming) => {
    const { name, arguments: args } = Object(params);
    const cardTool = CARD_TOOLS.get(name);
    if (cardTool) return cardTool.call(service, args, incoming);
    if (!hasCard(service, name)) return call(params, incoming);

    // task_wait keeps its own, full wait.
    const result: Partial<ToolResult> = await (name === WAIT_TOOL ? call : callBriefly)(
      params,
      incoming,
    );
    // A task, or a round of questions.
    if (!result.content) return result;
    const { taskId, status } = Object(result.structuredContent);
    const isReceipt = typeof taskId === "string" && /^(working|input_required)$/.test(status);
    const awaited = name === WAIT_TOOL ? args?.taskId : result._meta?.[JOINED_META];
    const id = isReceipt ? taskId : awaited;
    if (typeof id !== "string") return result;

    // The card is an extra, so trouble with the database must not cost the caller its answer.
    try {
      // A tool's own result may look like a receipt, and name a task of some other system.
      const task = await tasks.find(id, incoming.caller, false);
      if (!task) return result;
      if (!isReceipt && isFinal(task.status)) await markReported(db, id);
    } catch (err) {
      service.log.debug({ taskId: id, err }, "a task's card was not brought up to date");
    }
    if (!isReceipt) return result;
    return {
      ...result,
      content: [...result.content, ...text(CARD_NOTE).content],
      _meta: { ...result._meta, [TASK_ID_META]: id },
    };
  };
}

function listWithCard(list: Method): Method {
  return async (params, incoming) => {
    const listed: { resources?: { uri?: string }[] } = await list(params, incoming);
    const others = (listed.resources ?? []).filter(({ uri }) => uri !== CARD_URI);
    const card = { ...CARD, name: "task-card", description: "A task's live card" };
    return { ...listed, resources: [...others, card] };
  };
}

function withoutViews(list: Method, key: string): Method {
  return async (params, incoming) => {
    const listed = (await list(params, incoming)) as Record<string, { mimeType?: string }[]>;
    return { ...listed, [key]: listed[key]?.filter(({ mimeType }) => mimeType !== VIEW_TYPE) };
  };
}
