import { setTimeout as delay } from "node:timers/promises";
import { isOutage } from "../errors.js";

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;

/**
 * Calls `send` until it gives a value. It tries again after an outage, and after `undefined`, which
 * stands for a locked row. Once `worthTrying` is false it gives up, and returns `undefined`.
 */
export async function persist<Value>(
  send: () => Promise<Value | undefined> | Value | undefined,
  worthTrying: () => boolean,
): Promise<Value | undefined> {
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      const value = await send();
      if (value !== undefined) return value;
    } catch (error) {
      if (!isOutage(error)) throw error;
    }
    await delay(pauseMs);
    if (!worthTrying()) return undefined;
  }
}
