// What a model call's failure means for its step.
import { messageOf, RetryAfterError } from "../errors.js";

// A provider that keeps answering "Retry-After: 0" must not be asked in a tight loop.
const SHORTEST_PAUSE_MS = 250;

/** The fields that the SDK's errors have, and those that providers put into a stream. */
interface ProviderError {
  name?: unknown;
  statusCode?: number;
  isRetryable?: boolean;
  responseHeaders?: Record<string, string>;
  requestBodyValues?: unknown;
  cause?: unknown;
  error?: unknown;
}

/** The error and its causes. The AI Gateway wraps the one that has the response. */
function chainOf(error: unknown): ProviderError[] {
  const chain = new Set<ProviderError>();
  for (
    let each = error;
    each instanceof Object && !chain.has(each);
    each = Reflect.get(each, "cause")
  )
    chain.add(each);
  return [...chain];
}

/** An SDK error without `isRetryable` is a mistake in the call, such as a missing API key. */
export function isWorthRetrying(error: unknown): boolean {
  const { isRetryable, statusCode = 0 } = Object(error) as ProviderError;
  // The reply began well, and then broke off.
  if (statusCode >= 200 && statusCode < 300) return true;
  return isRetryable ?? !(Symbol.for("vercel.ai.error") in Object(error));
}

export function errorForStep(thrown: unknown, isInner: boolean): unknown {
  const chain = chainOf(thrown);
  // The prompt would be stored and logged with each failure.
  for (const each of chain) if (each.requestBodyValues) each.requestBodyValues = undefined;
  const error = thrown instanceof Error ? thrown : asError(thrown);
  const pauseMs = pauseOf(chain);
  if (pauseMs === undefined || isInner || !isWorthRetrying(error)) return error;
  return new RetryAfterError(Math.max(pauseMs, SHORTEST_PAUSE_MS), error.message, { cause: error });
}

function asError(thrown: unknown): Error {
  const { error = thrown } = Object(thrown) as ProviderError;
  return Object.assign(new Error(messageOf(error)), { data: thrown });
}

/**
 * Retry-After counts only on a 429. A broken server may send it forever, so it must use up tries.
 */
function pauseOf(chain: ProviderError[]): number | undefined {
  const limited = chain.find((each) => each.statusCode === 429 && each.responseHeaders);
  const headers = new Headers(limited?.responseHeaders);
  const after = headers.get("retry-after") || Number.NaN;
  const candidates = [
    Number(headers.get("retry-after-ms") || Number.NaN),
    Number(after) * 1000,
    Date.parse(`${after}`) - Date.now(),
  ];
  return candidates.find(Number.isFinite);
}

/**
 * The step has used up its tries. Otherwise the SDK would retry too, with its backoff, in each
 * replay.
 */
export function withoutRetry(error: unknown): unknown {
  if (Object(error).isRetryable) (error as ProviderError).isRetryable = false;
  return error;
}
