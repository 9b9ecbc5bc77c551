// The card's side of MCP Apps: JSON-RPC with the host, over postMessage.
import type {
  McpUiHostCapabilities,
  McpUiHostContext,
  McpUiInitializeRequest,
  McpUiInitializeResult,
} from "@modelcontextprotocol/ext-apps";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

const APPS_VERSION = "2026-01-26";
const NO_SUCH_METHOD = { code: -32601, message: "Method not found" };
// A host may ask the user before it passes a call on.
const ANSWER_MS = 60_000;

interface Message {
  id?: number | string;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { message: string };
}

interface HostEvents {
  input(args: Record<string, unknown>, tool: string | undefined): void;
  result(result: CallToolResult): void;
  teardown(): void;
}

const awaited = new Map<Message["id"], (reply: Message) => void>();
let lastId = 0;

function post(message: Message): void {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

export function request<Result>(method: string, params: object): Promise<Result> {
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(settle, ANSWER_MS, { error: { message: "No answer came." } });
    function settle({ result, error }: Message): void {
      clearTimeout(timer);
      awaited.delete(id);
      if (error) reject(new Error(error.message));
      else resolve(result as Result);
    }
    awaited.set(id, settle);
    post({ id, method, params });
  });
}

/** Throws for an error result too. */
export async function callTool<Reply>(
  name: string,
  args: object,
): Promise<{ reply: Reply; meta: CallToolResult["_meta"] }> {
  const result = await request<CallToolResult>("tools/call", { name, arguments: args });
  if (result.isError) throw new Error(result.content.find((part) => part.type === "text")?.text);
  return { reply: result.structuredContent as Reply, meta: result._meta };
}

export async function connect(events: HostEvents): Promise<McpUiHostCapabilities> {
  let tool: string | undefined;
  addEventListener("message", ({ source, data }: MessageEvent) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    const { id, method, params } = data;
    if (method === undefined) return awaited.get(id)?.(data);
    if (method === "ui/notifications/tool-input") events.input(params?.arguments ?? {}, tool);
    if (method === "ui/notifications/tool-result") events.result(params);
    if (method === "ui/notifications/host-context-changed") applyTheme(params);
    if (method === "ui/resource-teardown") events.teardown();
    if (id === undefined) return;
    const known = method === "ping" || method === "ui/resource-teardown";
    post(known ? { id, result: {} } : { id, error: NO_SUCH_METHOD });
  });

  const { hostCapabilities, hostContext } = await request<McpUiInitializeResult>("ui/initialize", {
    protocolVersion: APPS_VERSION,
    appInfo: { name: "taskledger", version: document.documentElement.dataset.version ?? "" },
    appCapabilities: {},
  } satisfies McpUiInitializeRequest["params"]);
  tool = hostContext?.toolInfo?.tool.name;
  applyTheme(hostContext ?? {});
  post({ method: "ui/notifications/initialized", params: {} });

  // Not the width, which is the host's to choose.
  reportHeight();
  new ResizeObserver(reportHeight).observe(document.body);
  return hostCapabilities;
}

let reportedHeight: number | undefined;

/** Browsers pause a ResizeObserver in a frame with no height, so a card that appears calls this. */
export function reportHeight(): void {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  if (height === reportedHeight) return;
  reportedHeight = height;
  post({ method: "ui/notifications/size-changed", params: { height } });
}

function applyTheme({ theme, styles }: McpUiHostContext): void {
  const { style } = document.documentElement;
  if (theme) style.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {}))
    style.setProperty(name, value ?? null);
}
