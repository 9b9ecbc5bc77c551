// A request's span, by OpenTelemetry's conventions for MCP.
import { context, type Span, type SpanContext, SpanKind, trace } from "@opentelemetry/api";
import type { Tools } from "../tools/tool.js";
import { activeTracer, contextUnder, markFailed, parseTraceparent } from "../traces.js";
import { type RpcRequest, toRpcError } from "./rpc.js";

interface Params {
  name?: string;
  _meta?: { traceparent?: unknown } | null;
}

// These codes are the caller's mistakes, so they do not mark the span as failed.
const NOT_ERRORS = [-32700, -32600, -32601, -32602, -32002];

/** The caller's span. `_meta` wins over the header, since it belongs to this very message. */
export function remoteParent(
  { params }: RpcRequest,
  { headers }: Request,
): SpanContext | undefined {
  return (
    parseTraceparent((params as Params | undefined)?._meta?.traceparent) ??
    parseTraceparent(headers.get("traceparent"))
  );
}

export function startRequestSpan(
  rpc: RpcRequest,
  request: Request,
  tools: Tools,
): Span | undefined {
  const tracer = activeTracer();
  if (!tracer) return undefined;
  const { name, _meta } = (rpc.params ?? {}) as Params;
  const isCall = rpc.method === "tools/call";
  // Only known tools, so that callers cannot create unbounded span names.
  const tool = isCall ? tools.get(name ?? "")?.name : undefined;
  // An instrumented HTTP server's span already continues the header's trace. If `_meta` names a
  // parent, that span becomes a link.
  const http = trace.getActiveSpan()?.spanContext();
  const inMeta = parseTraceparent(_meta?.traceparent);
  const parent = inMeta ?? http ?? remoteParent(rpc, request);
  const attributes = {
    "mcp.method.name": rpc.method,
    "mcp.protocol.version": request.headers.get("mcp-protocol-version") ?? undefined,
    "jsonrpc.request.id": String(rpc.id),
    "gen_ai.operation.name": isCall ? "execute_tool" : undefined,
    "gen_ai.tool.name": tool,
    "network.transport": "tcp",
    "network.protocol.name": "http",
  };
  return tracer.startSpan(
    tool ? `${rpc.method} ${tool}` : rpc.method,
    { kind: SpanKind.SERVER, attributes, links: inMeta && http ? [{ context: http }] : [] },
    contextUnder(parent, context.active()),
  );
}

/** With no `answer`, the request was cancelled. */
export function endRequestSpan(
  span: Span,
  answer?: { result: object } | { thrown: unknown },
): void {
  if (answer && "thrown" in answer) {
    const { code, message } = toRpcError(answer.thrown);
    span.setAttribute("rpc.response.status_code", String(code));
    if (!NOT_ERRORS.includes(code)) markFailed(span, String(code), message);
  } else if ((answer?.result as { isError?: boolean } | undefined)?.isError) {
    markFailed(span, "tool_error");
  }
  span.end();
}
