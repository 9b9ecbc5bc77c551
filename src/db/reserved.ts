import { PgDialect } from "drizzle-orm/pg-core";
import { drizzle, PostgresJsSession, PostgresJsTransaction } from "drizzle-orm/postgres-js";
import postgres from "postgres";
import type { Driver, DrizzleTransaction, Query } from "./driver.js";
import { translateError } from "./errors.js";
import { untilAborted } from "./until-aborted.js";

type Pending = postgres.PendingQuery<postgres.Row[]>;

// Drizzle makes the client return bigint and timestamptz as text, so we parse them again.
const OUR_PARSERS = { 20: Number, 1184: (text: string) => new Date(text) };

/**
 * `Driver.reserve`, on a client of its own, since Drizzle changes a client's parsers. It does not
 * use the driver's `begin`, which waits for a running statement before it rolls back.
 */
export function reserveOn(
  client: postgres.Sql,
  onError: (error: unknown) => void,
): Driver["reserve"] {
  drizzle(client);
  const dialect = new PgDialect();

  return async (work, signal) => {
    const fail = (error: unknown): never => {
      signal.throwIfAborted();
      onError(error);
      throw translateError(error);
    };
    const connection = await client.reserve().signal(signal).catch(fail);
    const running = new Set<Pending>();
    let ended = false;
    let savepoints = 0;

    const send = (text: string, params: never[] = [], options = {}): Pending => {
      const pending = connection.unsafe<postgres.Row[]>(text, params, options);
      const forget = (): boolean => running.delete(pending);
      running.add(pending);
      pending.then(forget, (error) => {
        forget();
        onError(error);
      });
      return pending;
    };
    // What Drizzle's session calls.
    const session = {
      unsafe(...statement: Parameters<typeof send>): Pending {
        if (ended) throw new Error("The transaction has ended. Await every statement inside it.");
        return send(...statement);
      },
      async savepoint(nested: (client: unknown) => Promise<unknown>): Promise<unknown> {
        const name = `nested_${savepoints++}`;
        await session.unsafe(`savepoint ${name}`);
        try {
          return await nested(session);
        } catch (error) {
          await session.unsafe(`rollback to ${name}`);
          throw error;
        }
      },
    };
    const query: Query = async (text, params = []) => {
      const pending = session.unsafe(text, params as never[], { prepare: true });
      const rows = await pending.parsers(OUR_PARSERS).catch(fail);
      return rows.map(camelKeys) as never;
    };
    const tx = new PostgresJsTransaction(
      dialect,
      new PostgresJsSession(session as never, dialect, undefined),
      undefined,
    ) as DrizzleTransaction;
    const end = (command: string): Pending => {
      ended = true;
      return send(command).signal(signal);
    };

    try {
      const value = await untilAborted(signal, async () => {
        await send("begin isolation level read committed").catch(fail);
        signal.throwIfAborted();
        return work(tx, query);
      });
      const { command } = await end("commit").catch(fail);
      if (command === "COMMIT") return value;
      throw new Error("The transaction was rolled back, because one of its statements failed");
    } catch (error) {
      for (const pending of running) pending.cancel().catch(() => {});
      // The rollback cannot hang: the driver closes the connection if a cancel gets no answer. If
      // the connection is lost, report that, and not whatever `work` threw because of it.
      if (!ended) await end("rollback").catch(fail);
      throw error;
    } finally {
      // If the transaction is still open, the driver closes the connection, which rolls it back.
      connection.release();
    }
  };
}

export function camelKeys(row: object): object {
  return Object.fromEntries(
    Object.entries(row).map(([key, value]) => [postgres.toCamel(key), value]),
  );
}
