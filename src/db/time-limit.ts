import { TooSlowError } from "../errors.js";
import { CANCELLED, stateOf } from "./errors.js";

export const TIME_LIMIT_S = 5;
/** A statement is large from this many bytes on, and gets a second more for each multiple. */
export const LARGE_BYTES = 256 * 2 ** 10;

/** About how many bytes a statement's parameters take. */
export function bytesOf(value: unknown): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (value instanceof Uint8Array) return value.length * 2;
  return Array.isArray(value) ? value.reduce((sum: number, item) => sum + bytesOf(item), 0) : 0;
}

const MOST_EXTRA_S = 300;
const EXTRA_LASTS_MS = 600_000;

/**
 * How long each statement may take. The size of a reply is not always known, so a statement that
 * ran out of time while the database was up gets four times as long for a while.
 */
export class TimeLimits {
  readonly #extra = new Map<string, { seconds: number; until: number }>();

  secondsFor(text: string, bytes: number): number {
    return TIME_LIMIT_S + Math.floor(bytes / LARGE_BYTES) + this.#extraFor(text);
  }

  /** Records that the statement did not finish in `seconds`. */
  extend(text: string, seconds: number): void {
    this.#extra.set(text, {
      seconds: Math.min(4 * seconds - TIME_LIMIT_S, MOST_EXTRA_S),
      until: performance.now() + EXTRA_LASTS_MS,
    });
  }

  #extraFor(text: string): number {
    const extra = this.#extra.size > 0 ? this.#extra.get(text) : undefined;
    return extra && extra.until > performance.now() ? extra.seconds : 0;
  }
}

export interface Timed {
  bytes: number;
  /** The time limit of its latest try, in seconds, and whether that was reached. */
  limit: number;
  ranOut: boolean;
}

interface Sent<Rows> extends PromiseLike<Rows> {
  cancel(): Promise<void>;
}

/**
 * Cancels `sent` when its time is up. The driver's `query_timeout` would not do: it is one limit for
 * a whole pool, and it includes the wait for a connection. The driver's `cancel_timeout` closes the
 * connection if the cancel gets no answer.
 *
 * A slow link and a dead one look alike from here. So while a large statement goes on, `probe`
 * asks the database on another connection, and it is an outage only if that fails too.
 */
export async function withinTimeLimit<Rows>(
  sent: Sent<Rows>,
  statement: Timed,
  probe: () => Promise<unknown>,
): Promise<Rows> {
  const { bytes, limit } = statement;
  let seconds = 0;
  let outage: unknown;
  const cancel = (): void => void sent.cancel().catch(() => {});
  // Ticks are counted, so that a blocked event loop uses up none of the time.
  const timer = setInterval(() => {
    if (++seconds === limit) cancel();
    else if (seconds % TIME_LIMIT_S === 1 && seconds > 1 && seconds < limit) {
      probe().catch((error) => {
        outage = error;
        cancel();
      });
    }
  }, 1000);

  try {
    return await sent;
  } catch (error) {
    if (outage) throw outage;
    if (seconds < limit) throw error;
    statement.ranOut = true;
    const rolledBack = stateOf(error) === CANCELLED;
    // A small statement whose cancel gets no answer has lost its connection.
    if (!rolledBack && (stateOf(error) || bytes < LARGE_BYTES)) throw error;
    if (!rolledBack) await probe();
    const size = bytes < LARGE_BYTES ? "" : ` that moves ${bytes} bytes`;
    throw new TooSlowError(`a statement${size} did not finish in ${limit} s`, rolledBack);
  } finally {
    clearInterval(timer);
  }
}
