// postgres.js, speaking to PGlite in memory. A handler's transactions go through it, so that their
// values, results and errors are those of Postgres, and not those of PGlite's own client.
import { Duplex } from "node:stream";
import { setImmediate } from "node:timers/promises";
import type { PGlite } from "@electric-sql/pglite";
import postgres from "postgres";
import type { Driver } from "./driver.js";
import { reserveOn } from "./reserved.js";

const PROTOCOL_3 = 196_608;
// AuthenticationOk and ReadyForQuery. PGlite's one session has begun already.
const WELCOME = Buffer.from("R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I", "latin1");

/** `Driver.reserve`. The caller keeps every other statement away from `db` until it has ended. */
export function reserveOnPglite(db: PGlite): Driver["reserve"] {
  let known: { client: postgres.Sql; reserve: Driver["reserve"]; lastType: unknown } | undefined;

  async function forget(): Promise<void> {
    const client = known?.client;
    known = undefined;
    await client?.end({ timeout: 0 });
    // PGlite's session outlives the client, with its transaction and its prepared statements.
    if (db.isInTransaction()) await db.exec("rollback");
    await db.exec("deallocate all");
  }

  return async (work, signal) => {
    // A client reads the user's own types only once, and each test of the kit makes new ones.
    const [types] = await db.exec("select max(oid) as last from pg_catalog.pg_type");
    const lastType = types?.rows[0]?.last;
    if (!known || known.lastType !== lastType) {
      await forget();
      const client: postgres.Sql = clientOn(db, () => known?.client === client);
      known = { client, reserve: reserveOn(client), lastType };
    }
    try {
      return await known.reserve(work, signal);
    } finally {
      // After an abort the client closes its connection, and does not roll back.
      if (signal.aborted || db.isInTransaction()) await forget();
    }
  };
}

function clientOn(db: PGlite, isCurrent: () => boolean): postgres.Sql {
  return postgres({
    socket: () => streamTo(db, isCurrent),
    max: 1,
    max_pipeline: 1,
    prepare: true,
    // Otherwise the client would read the types later, on a second connection, in mid-statement.
    eager_types: true,
    onnotice: () => {},
    // The rest would be read from PG* variables, which are meant for another database.
    host: "pglite",
    ssl: false,
    target_session_attrs: null,
    connect_timeout: 0,
    idle_timeout: 0,
    max_lifetime: null,
    keep_alive: null,
  } as postgres.Options<Record<string, never>>);
}

function streamTo(db: PGlite, isCurrent: () => boolean): Duplex {
  let started = false;

  // The client writes whole messages.
  async function answer(messages: Buffer): Promise<void> {
    // PGlite runs on this thread, so yield first, or a transaction would starve requests and timers.
    await setImmediate();
    // Drop a replaced client's messages, which would run outside its transaction.
    if (stream.destroyed || !isCurrent()) return;
    if (started) {
      const { data } = await db.execProtocol(messages, { throwOnError: false });
      if (data.length > 0) stream.push(data);
    } else if (messages.readInt32BE(4) === PROTOCOL_3) {
      started = true;
      stream.push(WELCOME);
    }
    // Anything else is a request to cancel, and no statement is running while this code is.
  }

  const stream = new Duplex({
    read() {},
    write: (messages: Buffer, _, done) => void answer(messages).then(() => done(), done),
    final(done) {
      stream.push(null);
      done();
    },
  });
  return stream;
}
