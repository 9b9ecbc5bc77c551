// Which transport and protocol to try on a server, and in which order.
import {
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SseError,
} from "@modelcontextprotocol/client";
import type { Address, Reach } from "./file/entry.js";
import { isUnreadable } from "./transports/inbox.js";
import { UnsentError } from "./transports/unsent.js";

export type Mode = "auto" | "legacy" | { pin: string };
type Attempt<Opened> = (reach: Reach, mode: Mode) => Promise<Opened>;

// What a server answers to the other transport. Any other status would be the same for both.
const WRONG_TRANSPORT = [400, 404, 405, 406, 415, 500, 501];

/** `attempt` makes one connection, and cleans up if it fails. */
export async function negotiate<Opened>(reach: Reach, attempt: Attempt<Opened>): Promise<Opened> {
  if ("url" in reach) return overHttp(reach, attempt);
  try {
    return await attempt(reach, "auto");
  } catch (error) {
    // Some 2025 servers exit at the probe, and a 2026 server may have been too slow for it.
    if (isProbeFailure(error)) return attempt(reach, "legacy");
    if (!(error instanceof ProtocolError)) throw error;
    return attempt(reach, { pin: "2026-07-28" }).catch(() => Promise.reject(error));
  }
}

export function isProbeFailure(error: unknown): boolean {
  return error instanceof SdkError && error.code === SdkErrorCode.EraNegotiationFailed;
}

/** Clients differ in what a missing type means, and some ignore it. So it only says what is tried first. */
async function overHttp<Opened>(reach: Reach & Address, attempt: Attempt<Opened>): Promise<Opened> {
  const sse = (): Promise<Opened> => attempt({ ...reach, sse: true }, "legacy");
  async function streamable(): Promise<Opened> {
    try {
      return await attempt({ ...reach, sse: false }, "auto");
    } catch (error) {
      // Some 2025 servers answer the probe with 500, as Java's SDK does, or hang up, or ignore it.
      const unsent = (error as Error).cause instanceof UnsentError;
      const ignored = error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;
      if (unsent || !(isProbeFailure(error) || ignored)) throw error;
      return attempt({ ...reach, sse: false }, "legacy");
    }
  }
  const [first, second] = reach.sse ? [sse, streamable] : [streamable, sse];
  try {
    return await first();
  } catch (error) {
    if (!isWrongTransport(error)) throw error;
    // Report the first failure, unless the second attempt got further, for example to a 401.
    return second().catch((next: unknown) => Promise.reject(isWrongTransport(next) ? error : next));
  }
}

function isWrongTransport(error: unknown): boolean {
  if (error instanceof SdkHttpError) return WRONG_TRANSPORT.includes(error.status);
  // With 200, the answer was not a stream.
  if (error instanceof SseError) return [200, ...WRONG_TRANSPORT].includes(error.code ?? 0);
  return isUnreadable(error);
}
