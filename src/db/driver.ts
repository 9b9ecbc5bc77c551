import type { PgQueryResultHKT, PgTransaction } from "drizzle-orm/pg-core";

/**
 * A statement gets time in proportion to the bytes that it moves. Those of `params` are counted
 * here, and `returnsBytes` says about how many come back.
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
  /** On a connection that nothing else can hold up. */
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
