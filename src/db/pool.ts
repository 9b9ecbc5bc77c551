import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import type postgres from "postgres";
import { isOutage, TooSlowError } from "../errors.js";
import type { Query } from "./driver.js";
import {
  CANCELLED,
  CONFLICTS,
  LOCK_TIMEOUT,
  READ_ONLY,
  stateOf,
  translateError,
} from "./errors.js";
import {
  bytesOf,
  LARGE_BYTES,
  TIME_LIMIT_S,
  type Timed,
  TimeLimits,
  withinTimeLimit,
} from "./time-limit.js";

/** What the pools of one database have in common. */
export interface Server {
  /** Whether its default isolation level is not read committed, which our SQL needs. */
  otherIsolation: boolean;
  /** Replaces the connections. Returns false, and does nothing, if that was just done. */
  reconnect(): boolean;
  /** Checks on the dedicated connection that the server answers. */
  probe(): Promise<unknown>;
}

interface Statement extends Timed {
  text: string;
  params: unknown[];
  tries: number;
  /** How many of its tries ended in a wait for a lock. They are limited by time, not by number. */
  pauses: number;
  /** Whether its latest try was free to wait for locks. */
  waited: boolean;
}

const MOST_TRIES = 20;
const LOCK_WAIT_MS = 100;
const LONGEST_PAUSE_MS = 1000;

/**
 * Runs statements on a pool, and retries those that fail for a transient reason.
 *
 * No kind of statement can take the whole pool. At most half the connections wait for locks: any
 * other statement gets a short `lock_timeout`, and retries after a pause. At most a quarter move
 * large payloads.
 */
export function queryThrough(pool: postgres.Sql, server: Server): Query {
  const { max } = pool.options;
  const largeOnes = pLimit({ concurrency: Math.ceil(max / 4), rejectOnClear: true });
  const limits = new TimeLimits();
  let freeToWait = Math.floor(max / 2);
  let lockedOut = 0;
  let lastOutage: unknown;

  async function sendOn(connection: postgres.ReservedSql, statement: Statement): Promise<unknown> {
    const { text, params, bytes, waited } = statement;
    const prepared = (text: string, params: unknown[] = []) =>
      connection.unsafe(text, params as never[], { prepare: true, simple: false });
    statement.limit = limits.secondsFor(text, bytes);
    // Settings last for this statement only, since a pooler does not keep a session's settings.
    const before = [];
    if (server.otherIsolation)
      before.push(prepared("set transaction_isolation = 'read committed'"));
    if (!waited) {
      const waitMs = `${Math.ceil(LOCK_WAIT_MS / (1 + lockedOut))}`;
      before.push(prepared("select set_config('lock_timeout', $1, true)", [waitMs]));
    }
    const own = prepared(text, params);
    if (before.length === 0) return withinTimeLimit(own, statement, server.probe);
    const batch = connection.batch([...before, own]) as never;
    return (await withinTimeLimit<unknown[]>(batch, statement, server.probe)).at(-1);
  }

  async function send(statement: Statement): Promise<unknown> {
    let connection: postgres.ReservedSql | undefined;
    statement.waited = statement.ranOut = false;
    try {
      // Reserved, so that the wait for a connection counts against the driver's `queue_timeout`
      // and not against the statement's own time limit.
      connection = await pool.reserve();
      statement.waited = statement.bytes < LARGE_BYTES && statement.tries === 1 && freeToWait > 0;
      if (statement.waited) freeToWait--;
      return await sendOn(connection, statement);
    } catch (error) {
      // Fail the queued large statements now, or they would time out one after another. A small
      // statement that got no connection is no sign of an outage: it may have queued behind a large
      // one.
      const wasBehind = Object(error).code === "QUEUE_TIMEOUT" && statement.bytes < LARGE_BYTES;
      if (!wasBehind && !stateOf(error) && isOutage(translateError(error))) {
        lastOutage = error;
        largeOnes.clearQueue();
      }
      throw error;
    } finally {
      if (statement.waited) freeToWait++;
      connection?.release();
    }
  }

  function sendLarge(statement: Statement): Promise<unknown> {
    return largeOnes(send, statement).catch((error: Error) => {
      throw error.name === "AbortError" ? lastOutage : error;
    });
  }

  function shouldRepeatAtOnce(error: unknown, statement: Statement): boolean {
    const { waited } = statement;
    const tries = statement.tries - statement.pauses;
    const state = stateOf(error);
    if (state === "40001") server.otherIsolation = true;
    // Such a connection stays read-only after the server has stopped being so.
    if (state === READ_ONLY) return server.reconnect() && tries === 1;
    // It may have timed out waiting for a lock. A retry with a short `lock_timeout` shows whether
    // it did.
    if (error instanceof TooSlowError ? error.rolledBack : state === CANCELLED) return waited;
    // A migration has changed the rows that it returns: while it waited for its lock, or since the
    // driver prepared it.
    const isStale =
      state === "42804" || (error as { routine?: string }).routine === "RevalidateCachedQuery";
    return (isStale || CONFLICTS.includes(state)) && tries < MOST_TRIES;
  }

  /** Skipped for a pool of one, where the probe would queue behind the long statement. */
  function extendIfUp({ text, limit }: Statement): Promise<void> {
    return server.probe().then(
      () => limits.extend(text, limit),
      () => {},
    );
  }

  return async <Row>(text: string, params: unknown[] = [], returnsBytes = 0) => {
    const bytes = bytesOf(params) + returnsBytes;
    const statement = {
      text,
      params,
      bytes,
      tries: 1,
      pauses: 0,
      waited: false,
      limit: 0,
      ranOut: false,
    };
    const giveUpAt = performance.now() + TIME_LIMIT_S * 1000;
    try {
      for (; ; statement.tries++) {
        try {
          return (await (bytes < LARGE_BYTES ? send : sendLarge)(statement)) as Row[];
        } catch (error) {
          if (shouldRepeatAtOnce(error, statement)) continue;
          if (statement.ranOut && max > 1) void extendIfUp(statement);
          if (stateOf(error) !== LOCK_TIMEOUT || performance.now() > giveUpAt) throw error;
          if (statement.pauses++ === 0) lockedOut++;
          const pauseMs = Math.min(5 * 3 ** statement.pauses, LONGEST_PAUSE_MS);
          await delay(pauseMs * (0.5 + Math.random() / 2));
        }
      }
    } finally {
      if (statement.pauses > 0) lockedOut--;
    }
  };
}
