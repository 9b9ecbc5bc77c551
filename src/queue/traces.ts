// A span for each time that a worker holds a task, and one for each step that really runs.
import { context, type Span, SpanKind, trace } from "@opentelemetry/api";
import { activeTracer, contextUnder, markFailed, markThrown, parseTraceparent } from "../traces.js";
import type { Ending, Outcome } from "./outcome.js";
import type { ClaimedTask } from "./store.js";

const attemptSpans = new WeakSet<Span>();

/**
 * Its parent is the task's stored trace context, not the request that happened to wake the worker.
 */
export function startAttemptSpan({ id, tool, attempt, extra }: ClaimedTask): Span | undefined {
  const tracer = activeTracer();
  if (!tracer) return undefined;
  const attributes = {
    "gen_ai.tool.name": tool,
    "taskledger.task.id": id,
    "taskledger.attempt": attempt,
  };
  const parent = contextUnder(parseTraceparent(extra?.traceparent));
  const span = tracer.startSpan(`attempt ${tool}`, { kind: SpanKind.CONSUMER, attributes }, parent);
  attemptSpans.add(span);
  return span;
}

export function endAttemptSpan(span: Span, outcome: Outcome, ending: Ending): void {
  if (outcome.kind === "failed") markThrown(span, outcome.thrown);
  else if (outcome.kind === "completed" && outcome.toolError !== null)
    markFailed(span, "tool_error");
  span.setAttribute("taskledger.outcome", ending).end();
}

/** Its parent is the active span of the handler or an outer step, or else the attempt's. */
export function startStepSpan(span: Span | undefined, id: string, name: string): Span | undefined {
  if (!span) return undefined;
  const active = trace.getActiveSpan();
  // In a handler that was kept in memory through a wait, an earlier attempt's span is still active.
  const parent = active && !attemptSpans.has(active) ? active : span;
  return activeTracer()?.startSpan(
    `step ${name}`,
    { attributes: { "taskledger.task.id": id, "taskledger.step": name } },
    trace.setSpan(context.active(), parent),
  );
}
