// How long a request about a call that the server already has is tried again.
import { setTimeout as delay } from "node:timers/promises";
import { pauseAskedBy, statusOf } from "./exchange.js";

// How long a call keeps its slot while its server cannot be reached.
const UNREACHABLE_MS = 60_000;
// A proxy can give a 404 or a page of its own while it is being set up, so one proves nothing.
const PROOF_TRIES = 3;
const PAUSE_MS = 1000;

/** One run of failures. */
export class Patience {
  readonly #end = performance.now() + UNREACHABLE_MS;
  #finalFailures = 0;

  /** Counts a failure that would end the call, and returns whether there have been enough in a row. */
  isProved(looksFinal: boolean): boolean {
    this.#finalFailures = looksFinal ? this.#finalFailures + 1 : 0;
    return this.#finalFailures >= PROOF_TRIES;
  }

  /** Whether the next try would come after the call must give up its worker slot. */
  isSpent(error: unknown): boolean {
    return performance.now() + pauseAskedBy(error) > this.#end;
  }
}

/**
 * Whether the server says that it has no such session or stream. A 401 or 403 can still be fixed.
 */
export function saysGone(error: unknown): boolean {
  return [400, 404, 405, 410].includes(statusOf(error) ?? 0);
}

/** `onFailure` hears of each failure that is followed by another try. */
export async function insist(
  request: () => Promise<Response>,
  signal: AbortSignal,
  onFailure?: (error: unknown) => void,
): Promise<Response> {
  for (const patience = new Patience(); ; ) {
    try {
      return await request();
    } catch (error) {
      if (signal.aborted || patience.isProved(saysGone(error)) || patience.isSpent(error))
        throw error;
      onFailure?.(error);
      await delay(Math.max(PAUSE_MS, pauseAskedBy(error)), undefined, { signal });
    }
  }
}
