import { types } from "node:util";
import { type Level, type Logger, pino } from "pino";
import { MAX_CAUSES, messageWithCauses } from "./errors.js";

export type Log = Logger;

/** JSON lines on standard error, which leaves standard output to what a command prints. */
export function createLog(level: Level | "silent"): Log {
  return pino(
    {
      level,
      timestamp: timeField,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: stackOf },
    },
    { write },
  );
}

export function isError(value: unknown): value is Error {
  return types.isNativeError(value) || value instanceof Error;
}

/**
 * An error's messages and frames, and the frames of its causes. Not its other fields: those of HTTP
 * and database clients hold credentials and rows.
 */
export function stackOf(thrown: unknown): string {
  const lines: string[] = [];
  try {
    if (!isError(thrown)) return typeof thrown;
    const errors = new Set([thrown]);
    for (const error of errors) {
      const opening = error === thrown ? "" : "Caused by: ";
      lines.push(`${opening}${error.name}: ${messageWithCauses(error)}`);
      lines.push(...(String(error.stack).match(/^ {4}at .*/gm) ?? []));
      for (const cause of [error.cause, ...(error instanceof AggregateError ? error.errors : [])])
        if (isError(cause) && errors.size <= MAX_CAUSES) errors.add(cause);
    }
  } catch {
    // A getter threw, which leaves what was read before it.
  }
  return lines.join("\n");
}

let stamped = { at: 0, field: "" };

/** Formatted once for all the lines of a millisecond. */
function timeField(): string {
  const at = Date.now();
  if (at !== stamped.at) stamped = { at, field: `,"time":"${new Date(at).toISOString()}"` };
  return stamped.field;
}

let stderr: ReturnType<typeof pino.destination> | undefined;
let unwritten = "";

/** The tasks of a batch end together, and a system call for each line would halve their rate. */
function write(line: string): void {
  if (!stderr) process.once("exit", flush);
  stderr ??= pino.destination({ fd: 2, sync: true });
  if (unwritten === "") process.nextTick(flush);
  unwritten += line;
}

function flush(): void {
  if (unwritten !== "") stderr?.write(unwritten);
  unwritten = "";
}
