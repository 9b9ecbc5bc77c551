// OpenTelemetry, through its API alone. Until a program sets up an SDK, no span is made.
import { setTimeout as delay } from "node:timers/promises";
import {
  type Context,
  context,
  isSpanContextValid,
  ProxyTracer,
  type ProxyTracerProvider,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { messageWithCauses } from "./errors.js";
import { isError, stackOf } from "./log.js";
import { VERSION } from "./version.js";

// https://www.w3.org/TR/trace-context/#traceparent-header
const TRACEPARENT = /^00-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})$/;
// A collector that is down must not hold up a deploy.
const FLUSH_MS = 1000;

/** Undefined while no SDK is set up. */
export function activeTracer(): Tracer | undefined {
  const tracer = trace.getTracer("taskledger", VERSION);
  return tracer instanceof ProxyTracer ? undefined : tracer;
}

/** Undefined for an invalid traceparent, which W3C says to ignore. */
export function parseTraceparent(given: unknown): SpanContext | undefined {
  const match = typeof given === "string" && TRACEPARENT.exec(given.trim());
  if (!match) return undefined;
  const [, traceId = "", spanId = "", flags = ""] = match;
  const parent = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
  return isSpanContextValid(parent) ? parent : undefined;
}

export function toTraceparent(span: SpanContext | undefined): string | undefined {
  if (!span || !isSpanContextValid(span)) return undefined;
  return `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, "0")}`;
}

/** The traceparent of the active span, if there is one. */
export function activeTraceparent(): string | undefined {
  return toTraceparent(trace.getActiveSpan()?.spanContext());
}

export function contextUnder(parent: SpanContext | undefined, base = ROOT_CONTEXT): Context {
  return parent ? trace.setSpanContext(base, parent) : base;
}

/** Runs `work` with `span` as the active one, if there is a span. */
export function inSpan<Value>(span: Span | undefined, work: () => Value): Value {
  return span ? context.with(trace.setSpan(context.active(), span), work) : work();
}

/** For a process that is about to exit, with spans that a batching exporter may still hold. */
export async function flushSpans(): Promise<void> {
  const provider = (trace.getTracerProvider() as ProxyTracerProvider).getDelegate();
  const flushed = (provider as { forceFlush?(): Promise<void> }).forceFlush?.();
  await Promise.race([flushed?.catch(() => {}), delay(FLUSH_MS)]);
}

export function markFailed(span: Span, type: string, message?: string): void {
  span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR, message });
}

export function markThrown(span: Span, thrown: unknown): void {
  const name = isError(thrown) ? String(thrown.name) : "_OTHER";
  const message = messageWithCauses(thrown);
  span.recordException({ name, message, stack: stackOf(thrown) });
  markFailed(span, name, message);
}
