import { types } from "node:util";
import { type Level, type Logger, pino } from "pino";

export type Log = Logger;

/** JSON lines on standard error, which leaves standard output to what a command prints. */
export function createLog(level: Level | "silent"): Log {
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      // Not an error's other fields: those of HTTP and database clients hold credentials and rows.
      serializers: { err: (error) => (types.isNativeError(error) ? error.stack : typeof error) },
    },
    pino.destination({ fd: 2, sync: true }),
  );
}
