import type { ProgressToken } from "@modelcontextprotocol/sdk/types.js";
import type { Stream } from "./streams.js";

interface Report {
  progress?: number | null;
  total?: number | null;
  message?: string | null;
}

/** Sends progress that only rises, as MCP requires: a retry or a replay starts low again. */
export function progressSender(
  stream: () => Stream,
  progressToken: ProgressToken | null | undefined,
  _meta?: object,
): (report: Report) => void {
  let last: number | undefined;
  let lastMessage: string | null | undefined;

  return ({ progress, total, message }) => {
    if (progressToken === undefined || progressToken === null) return;
    // Work that reports only words gets a count of its reports.
    const amount = progress ?? (message && message !== lastMessage ? (last ?? 0) + 1 : undefined);
    if (amount === undefined || !Number.isFinite(amount) || (last !== undefined && amount <= last))
      return;
    last = amount;
    lastMessage = message;
    stream().send({
      method: "notifications/progress",
      params: {
        progressToken,
        progress: amount,
        total: total ?? undefined,
        message: message ?? undefined,
        _meta,
      },
    });
  };
}
