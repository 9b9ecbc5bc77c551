import { types } from "node:util";
import type { z } from "zod";

export type RefusalKind =
  "invalid" | "forbidden" | "not_found" | "conflict" | "limit" | "unavailable";

/** A refusal whose message is fit to show to whoever asked. */
export class LedgerError extends Error {
  override readonly name = "LedgerError";

  constructor(
    readonly kind: RefusalKind,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Thrown by a handler to fail its task at once, whatever attempts are left. */
export class NonRetryableError extends Error {
  override name = "NonRetryableError";
}

/** By name too, since a tool may have imported another copy of this package. */
export function isNonRetryable(thrown: unknown): boolean {
  return (
    types.isNativeError(thrown) &&
    (thrown instanceof NonRetryableError || thrown.name === "NonRetryableError")
  );
}

export function taskNotFound(): LedgerError {
  return new LedgerError("not_found", "Task not found. It may have expired.");
}

export function isOutage(error: unknown): error is LedgerError {
  return error instanceof LedgerError && error.kind === "unavailable";
}

/** A message for anything that can be thrown. */
export function messageOf(thrown: unknown): string {
  try {
    const message = (thrown as { message?: unknown } | null)?.message;
    if (typeof message === "string" && message !== "") return message;
    if (thrown instanceof AggregateError) return thrown.errors.map(messageOf).join("; ");
    if (thrown instanceof Error) return `${thrown.name} was thrown with no message`;
    if (typeof thrown === "string" && thrown !== "") return thrown;
    return `Something other than an Error was thrown: ${JSON.stringify(thrown)}`;
  } catch {
    return "Something other than an Error was thrown";
  }
}

/** A failed validation on one line. */
export function describeIssues(error: z.ZodError): string {
  return error.issues
    .slice(0, 10)
    .map(({ path, message }) =>
      path.length ? `${path.map(String).join(".")}: ${message}` : message,
    )
    .join("; ");
}

/** Parses what someone sent, or refuses it with the cause. */
export function parseInput<Value>(schema: z.ZodType<Value>, input: unknown, what: string): Value {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new LedgerError("invalid", `Invalid ${what}: ${describeIssues(parsed.error)}`);
}
