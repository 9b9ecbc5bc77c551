import { connect as connectTcp, type Socket } from "node:net";
import postgres from "postgres";
import { LedgerError } from "../errors.js";
import type { Settings } from "../settings.js";
import type { Driver, Query } from "./driver.js";
import { READ_ONLY, stateOf } from "./errors.js";
import { queryThrough, type Server } from "./pool.js";
import { reserveOn } from "./reserved.js";
import { TIME_LIMIT_S } from "./time-limit.js";
import { readUrl, type Target } from "./url.js";

const OLDEST_VERSION = 15;
const LISTENER_PING_MS = 10_000;
const RECONNECT_EVERY_MS = 500;
const RESERVED_CONNECTIONS = 4;

type Options = postgres.Options<Record<string, postgres.PostgresType>>;

const OUR_ROWS: Options = {
  transform: { column: { from: postgres.toCamel } },
  types: { count: { to: 20, from: [20], serialize: String, parse: Number } },
};

function clientOf(
  { url, ssl, addresses, passfile, sessionAttrs }: Target,
  options: Options,
): postgres.Sql {
  const socket = (all: { host: string[]; port: number[] }, host: string, port: number): Socket => {
    const index = all.host.findIndex((each, at) => each === host && all.port[at] === port);
    return connectTcp({ host: addresses?.[Math.max(index, 0)], port, noDelay: true });
  };
  const sql = postgres(url, {
    ...options,
    ssl,
    ...(addresses && { socket }),
    // Replaced below. Without one, the driver reads the environment's, and refuses "any".
    target_session_attrs: "primary",
  } as Options);
  // The driver takes no passfile as an option, but reads these whenever it connects.
  Object.assign(sql.options, { target_session_attrs: sessionAttrs }, passfile && { passfile });
  return sql as postgres.Sql;
}

export function connectPostgres(databaseUrl: string, settings: Settings): Driver {
  const target = readUrl(databaseUrl);
  const { connectTimeout, saysPooler } = target;
  const behindPooler = settings.pooler === "transaction" || saysPooler;
  const connect = (options: Options): postgres.Sql =>
    clientOf(target, {
      prepare: !behindPooler,
      // No pipelining: a statement that waits for a lock would block those behind it, and a pooler
      // may reassign the server connection after the first reply.
      max_pipeline: 1,
      connect_timeout: connectTimeout,
      cancel_timeout: 2,
      backoff: (attempt: number) => Math.min(0.05 * 2 ** attempt, 0.5),
      onnotice: () => {},
      // Poolers pass these on, and refuse most other settings.
      connection: {
        application_name: "taskledger",
        DateStyle: "ISO",
        standard_conforming_strings: "on",
      },
      ...options,
    });
  const timed: Options = {
    ...OUR_ROWS,
    queue_timeout: connectTimeout && Math.max(TIME_LIMIT_S, connectTimeout + 1),
  };

  let pool: postgres.Sql;
  try {
    pool = connect({ ...timed, max: settings.poolSize });
  } catch (error) {
    // Some of the driver's errors quote the URL, password and all.
    const cause = /^\w+ [\w!,-]+ is not supported$/.exec((error as Error).message)?.[0];
    throw new LedgerError(
      "invalid",
      `The database URL is malformed. ${cause ?? "Percent-encode its password"}.`,
    );
  }
  const urgent = connect({ ...timed, max: 1 });
  const waiting = connect({ ...timed, max: 1, idle_timeout: 10 });
  const reserved = connect({ max: RESERVED_CONNECTIONS, idle_timeout: 10 });
  let listener: postgres.Sql | undefined;
  let pinger: NodeJS.Timeout | undefined;
  let reconnectAfter = 0;
  const { host, port, database } = pool.options;

  const server: Server = {
    otherIsolation: false,
    probe: () => urgentQuery("select"),
    reconnect() {
      if (performance.now() < reconnectAfter) return false;
      reconnectAfter = performance.now() + RECONNECT_EVERY_MS;
      for (const sql of [pool, urgent, waiting, reserved]) void sql.close();
      return true;
    },
  };
  const query = queryThrough(pool, server);
  const urgentQuery = queryThrough(urgent, server);

  return {
    location: `Postgres at ${host[0]}:${port[0]}/${database}`,
    query,
    urgentQuery,
    waitingQuery: queryThrough(waiting, server),
    reserve: reserveOn(reserved, (error) => stateOf(error) === READ_ONLY && server.reconnect()),

    async check() {
      const [{ encoding, isolation, version }] = (await query(
        `select current_setting('server_encoding') as encoding,
           current_setting('default_transaction_isolation') as isolation,
           current_setting('server_version_num')::integer / 10000 as version`,
      ).catch((error: Error) => {
        // The driver gives this code when it finds no server of the wanted kind.
        const { code } = (error.cause ?? error) as { code?: string };
        if (code !== "CONNECTION_DESTROYED" || !target.sessionAttrs) throw error;
        throw new Error(`no server fits target_session_attrs=${target.sessionAttrs}`);
      })) as [{ encoding: string; isolation: string; version: number }];
      if (version < OLDEST_VERSION) {
        throw new LedgerError(
          "invalid",
          `The server runs Postgres ${version}, and taskledger needs ${OLDEST_VERSION} or later.`,
        );
      }
      server.otherIsolation = isolation !== "read committed";
      if (encoding === "UTF8") return;
      throw new LedgerError(
        "invalid",
        `The database ${database} has the encoding ${encoding}, and taskledger needs UTF-8. Make one with: create database NAME encoding 'UTF8' template template0`,
      );
    },

    async transaction(work) {
      const patient = connect({ ...OUR_ROWS, max: 1 });
      try {
        await patient.begin("isolation level read committed", async (sql) => {
          await sql.unsafe("set local statement_timeout = 0; set local lock_timeout = 0");
          const inside: Query = (text, params = []) => sql.unsafe(text, params as never[]) as never;
          await work(inside, (text) => sql.unsafe(text));
        });
      } finally {
        await patient.end({ timeout: 1 });
      }
    },

    listen(channel, onNotify, onListen) {
      if (behindPooler) return;
      // A half-open connection raises no error, so a listener that misses our ping is replaced.
      let heard = false;
      const hear = (payload: string): void => {
        heard = true;
        if (payload) onNotify(payload);
      };
      const ping = (): void => void query("select pg_notify($1, '')", [channel]).catch(() => {});
      const checkListener = (): void => {
        if (heard) {
          heard = false;
          ping();
          return;
        }
        void listener?.end({ timeout: 0 });
        listener = connect({ max: 1 });
        const listening = (): void => {
          heard = true;
          onListen();
        };
        listener.listen(channel, hear, listening).catch(() => {});
      };
      checkListener();
      pinger = setInterval(checkListener, LISTENER_PING_MS);
    },

    async close() {
      clearInterval(pinger);
      const ending = [pool, urgent, reserved, listener].map((sql) => sql?.end({ timeout: 2 }));
      await Promise.all([...ending, waiting.end({ timeout: 0 })]);
    },
  };
}
