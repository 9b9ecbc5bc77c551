import type { PgQueryResultHKT, PgTransaction } from "drizzle-orm/pg-core";

/**
 * A statement's time limit grows with the bytes that it moves. The driver counts those of `params`,
 * and `returnsBytes` estimates those of the result.
 */
export type Query = <Row>(
  text: string,
  params?: unknown[],
  returnsBytes?: number,
) => Promise<Row[]>;

export interface Queryable {
  readonly query: Query;
}

export type DrizzleTransaction = PgTransaction<PgQueryResultHKT>;

/**
 * What Postgres and PGlite each provide. Rows come back with camelCase keys, and with a number
 * for a bigint. JSON goes in as text, cast with `::text::json`, so that no driver encodes it twice.
 */
export interface Driver {
  /** Where the data is, without credentials. */
  readonly location: string;
  /** Connects, and refuses a database that cannot hold tasks. */
  check?(): Promise<void>;
  readonly query: Query;
  /** Uses a dedicated connection, so a busy pool cannot delay it. */
  readonly urgentQuery: Query;
  /** A transaction with no time limit. `script` takes several statements and no parameters. */
  transaction(
    work: (query: Query, script: (text: string) => Promise<unknown>) => Promise<void>,
  ): Promise<void>;
  /**
   * A transaction for a user's code, on connections kept for that and with no time limit. `query`
   * runs in it too. If `signal` aborts before the commit, it is rolled back and rejects with the
   * reason, whatever `work` is doing. On PGlite, every other statement waits until it ends.
   */
  reserve<Value>(
    work: (tx: DrizzleTransaction, query: Query) => Promise<Value>,
    signal: AbortSignal,
  ): Promise<Value>;
  /** `onListen` runs each time listening starts, since notifications may have been missed. */
  listen(channel: string, onNotify: (payload: string) => void, onListen: () => void): void;
  close(): Promise<void>;
}
