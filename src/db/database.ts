import type { SQL } from "drizzle-orm";
import { drizzle } from "drizzle-orm/pg-proxy";
import { isOutage, LedgerError, messageOf } from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import type { Driver, Query } from "./driver.js";
import { BusyError, DISK_FULL, stateOf, translateError, willNotPass } from "./errors.js";
import { Hints } from "./hints.js";
import { checkMigrations, migrate } from "./migrate.js";
import { openPglite } from "./pglite.js";
import { connectPostgres } from "./postgres.js";
import { compile, type RunOptions, runOn, type Statement, valueOn } from "./statement.js";

// Small writes still fit into a full disk's pages, so a success does not show that there is room.
const DISK_FULL_LASTS_MS = 5000;

/**
 * Builds statements for `Database.run`, and never runs one: Drizzle's drivers would change the
 * client's serializers, prepare nothing, and quote bound values in their errors.
 */
export const build = drizzle(() => Promise.reject(new Error("Pass statements to Database.run")));

export interface Database
  extends Pick<
    Driver,
    | "location"
    | "query"
    | "urgentQuery"
    | "waitingQuery"
    | "transaction"
    | "reserve"
    | "isReservedByCaller"
    | "close"
  > {
  /** Throws if a key of the selection is not its column's name, or its alias, in camelCase. */
  run<Rows>(statement: Statement<Rows>, options?: RunOptions): Promise<Rows>;
  /** For a select that may return megabytes: it is measured first, and gets time for its size. */
  runLarge<Rows>(statement: Statement<Rows>): Promise<Rows>;
  /** The value of an expression, such as a function call. `params` go with one that is text. */
  value<Value>(expression: string | SQL<Value>, params?: unknown[]): Promise<Value>;
  /** Whether a statement has just failed for lack of space. */
  isDiskFull(): boolean;
  readonly hints: Hints;
}

/** Connects, and migrates or checks the schema. */
export async function openDatabase(
  settings: Settings,
  log: Log,
  update: typeof migrate = migrate,
): Promise<Database> {
  const driver = settings.databaseUrl
    ? connectPostgres(settings.databaseUrl, settings)
    : await openPglite(settings.dataDir);
  try {
    await driver.check?.();
    await (settings.migrate ? update(driver, log) : checkMigrations(driver.query));
  } catch (error) {
    await driver.close();
    if (error instanceof LedgerError) throw error;
    throw new LedgerError("unavailable", `Cannot use ${driver.location}: ${causeOf(error)}`);
  }
  return databaseOn(driver, log);
}

/** For a driver whose schema is up to date. */
export function databaseOn(driver: Driver, log: Log): Database {
  let down = false;
  let fullUntil = 0;
  const guard =
    (query: Query): Query =>
    async <Row>(text: string, params?: unknown[], returnsBytes?: number) => {
      try {
        const rows = await query<Row>(text, params, returnsBytes);
        if (down) log.warn("the database is back");
        down = false;
        return rows;
      } catch (cause) {
        const error = translateError(cause);
        if (stateOf(cause) === DISK_FULL) fullUntil = performance.now() + DISK_FULL_LASTS_MS;
        if (isOutage(error) && !(error instanceof BusyError) && !down) {
          down = true;
          log.error({ cause: causeOf(cause) }, "the database is unavailable; retrying");
        }
        throw error;
      }
    };
  const query = guard(driver.query);
  const hints = new Hints(driver);

  return {
    location: driver.location,
    query,
    urgentQuery: guard(driver.urgentQuery),
    // Not guarded: that `close` cuts it off is no outage to report.
    waitingQuery: <Row>(text: string, params?: unknown[]) =>
      driver
        .waitingQuery<Row>(text, params)
        .catch((cause) => Promise.reject(translateError(cause))),
    transaction: (work) => driver.transaction((inside, script) => work(guard(inside), script)),
    reserve: driver.reserve,
    isReservedByCaller: driver.isReservedByCaller,
    hints,
    isDiskFull: () => performance.now() < fullUntil,
    run: (statement, options) => runOn(query, statement, options),
    async runLarge<Rows>(statement: Statement<Rows>) {
      const { sql, params } = compile(statement);
      const [size] = await query<{ bytes: number | null }>(
        `select sum(octet_length(selected::text)) as bytes from (${sql}) as selected`,
        params,
      );
      return query(sql, params, size?.bytes ?? 0) as Promise<Rows>;
    },
    value: (expression, params) => valueOn(query, expression, params),
    async close() {
      await hints.close();
      await driver.close();
    },
  };
}

/** The message for an operator: the driver's own, or ours if it says how to fix the cause. */
function causeOf(thrown: unknown): string {
  const error = translateError(thrown);
  return messageOf(isOutage(error) && willNotPass(error) ? error : thrown);
}
