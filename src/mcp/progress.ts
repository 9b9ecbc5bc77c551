import type { ProgressToken } from "@modelcontextprotocol/sdk/types.js";
import type { Stream } from "./stream.js";

interface Report {
  progress?: number | null;
  total?: number | null;
  message?: string | null;
}

// Progress must rise even when only the message changes. This step will not overtake a real value.
const LEAST_RISE = 1e-6;

/** Sends progress that only rises, as MCP requires: a retry or a replay starts low again. */
export function progressSender(
  stream: () => Stream,
  progressToken: ProgressToken | null | undefined,
  _meta?: object,
): (report: Report) => void {
  let reported = Number.NEGATIVE_INFINITY;
  let sent: number | undefined;
  let lastMessage: Report["message"];
  let lastTotal: Report["total"];

  return function report({ progress, total, message }) {
    if (progressToken === undefined || progressToken === null) return;
    if (!Number.isFinite(progress ?? 0)) return;
    const amount = progress ?? reported;
    if (amount < reported || (amount === reported && (!message || message === lastMessage))) return;

    if (sent === undefined) sent = progress ?? 0;
    else if (amount > sent) sent = amount;
    else sent += Math.max(LEAST_RISE, Math.abs(sent) * Number.EPSILON);
    lastTotal = total ?? (amount === reported ? lastTotal : undefined);
    lastMessage = message;
    reported = amount;
    // At 100%, a new message would push progress above the total, so it is dropped.
    if (sent > amount && amount === lastTotal) return;

    stream().update(report, {
      method: "notifications/progress",
      params: {
        progressToken,
        progress: sent,
        total: lastTotal ?? undefined,
        message: message ?? undefined,
        _meta,
      },
    });
  };
}
