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

export type BoundStatement = [text: string, params?: unknown[]];

/** A connection of postgres.js as Drizzle configures it. Rows and errors are that client's own. */
export interface Reserved {
  send(
    text: string,
    params: unknown[],
    options: { prepare: boolean; asArrays?: boolean },
  ): Promise<unknown[]>;
  /** Our own statements, in one round trip. The first that fails stops the rest. */
  batch(statements: BoundStatement[]): Promise<object[][]>;
}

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
  /** For one that queues for a lock. It has a connection to itself, which `close` cuts at once. */
  readonly waitingQuery: Query;
  /** A transaction with no time limit. `script` takes several statements and no parameters. */
  transaction(
    work: (query: Query, script: (text: string) => Promise<unknown>) => Promise<void>,
  ): Promise<void>;
  /**
   * A connection for a user's transaction, of those kept for that, with no time limit. `work` begins
   * and commits. If it throws or `signal` aborts, the transaction is rolled back, whatever `work` is
   * doing. On PGlite, every other statement waits until it ends.
   */
  reserve<Value>(
    work: (connection: Reserved) => Promise<Value>,
    signal: AbortSignal,
  ): Promise<Value>;
  /** Only where there is one connection: whether the caller is inside the `work` that has it. */
  readonly isReservedByCaller?: () => boolean;
  /** `onListen` runs each time listening starts, since notifications may have been missed. */
  listen(channel: string, onNotify: (payload: string) => void, onListen: () => void): void;
  close(): Promise<void>;
}
