import { PgDialect } from "drizzle-orm/pg-core";
import { drizzle, PostgresJsSession, PostgresJsTransaction } from "drizzle-orm/postgres-js";
import postgres from "postgres";
import type { Driver, DrizzleTransaction, Query } from "./driver.js";
import { translateError } from "./errors.js";
import { untilAborted } from "./until-aborted.js";

type Pending = postgres.PendingQuery<postgres.Row[]>;

// Drizzle has the client return these as text: bigint and timestamptz.
const OUR_PARSERS = { 20: Number, 1184: (text: string) => new Date(text) };

/**
 * `Driver.reserve`, on a client that is Drizzle's to alter. The transaction is begun and ended
 * here, because the driver's own would wait for a running statement before it rolled back.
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
      // Once cancelled, a statement that gets no answer has its connection closed.
      // If the connection is gone, that is the cause, whatever the work has made of it.
      if (!ended) await end("rollback").catch(fail);
      throw error;
    } finally {
      // The driver closes a connection that comes back in a transaction, which rolls that back.
      connection.release();
    }
  };
}

export function camelKeys(row: object): object {
  return Object.fromEntries(
    Object.entries(row).map(([key, value]) => [postgres.toCamel(key), value]),
  );
}
