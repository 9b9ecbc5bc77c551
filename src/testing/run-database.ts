// PGlite is slow to start, so all test runs in a process share one. They take turns, and each sees
// only its own tasks, tools, tables and clock.

import { type Database, databaseOn } from "../db/database.js";
import type { Driver, Query } from "../db/driver.js";
import { CHANNEL } from "../db/hints.js";
import { migrate } from "../db/migrate.js";
import { pgliteDriver, startInMemory } from "../db/pglite.js";
import type { Log } from "../log.js";
import { KIT_SCHEMA } from "./kit-schema.js";
import { Tenancy } from "./tenancy.js";

export interface RunDatabase extends Database {
  /** Whether no statement of this run is running or queued. */
  isIdle(): boolean;
}

interface Tenant {
  id: number;
  state: "new" | "open" | "closed";
  onNotify?: (payload: string) => void;
}

interface Shared {
  driver: Driver;
  tenancy: Tenancy<Tenant>;
  rest(): void;
}

let shared: Promise<Shared> | undefined;
let runs = 0;

async function start(log: Log): Promise<Shared> {
  const pglite = await startInMemory();
  const driver = pgliteDriver(pglite, "PGlite in memory");
  await migrate(driver, log);
  await driver.transaction(async (_, script) => void (await script(KIT_SCHEMA)));
  const tenancy = new Tenancy<Tenant>(async (from, to) => {
    const ids = [from, to].map((tenant) => (tenant?.state === "open" ? tenant.id : null));
    to.state = "open";
    await driver.query("select test_kit.swap($1, $2)", ids);
  });
  // Postgres sets a timer of 10 s for its statistics, which would keep the tests' process alive.
  const rest = (): void => pglite.Module._clear_setitimer();
  await new Promise<void>((listening) =>
    driver.listen(CHANNEL, (payload) => tenancy.holder?.onNotify?.(payload), listening),
  );
  return { driver, tenancy, rest };
}

export async function openRunDatabase(log: Log): Promise<RunDatabase> {
  shared ??= start(log);
  const { driver, tenancy, rest } = await shared;
  const tenant: Tenant = { id: ++runs, state: "new" };
  let underWay = 0;

  async function inTurn<Value>(work: () => Promise<Value>): Promise<Value> {
    if (tenant.state === "closed") throw new Error("The test run is closed.");
    underWay++;
    return tenancy.during(tenant, work).finally(() => {
      if (--underWay === 0) rest();
    });
  }

  const query: Query = (text, params) => inTurn(() => driver.query(text, params));
  const own: Driver = {
    location: driver.location,
    query,
    urgentQuery: query,
    waitingQuery: query,
    transaction: (work) => inTurn(() => driver.transaction(work)),
    reserve: (work, signal) => inTurn(() => driver.reserve(work, signal)),
    isReservedByCaller: driver.isReservedByCaller,
    listen(_, onNotify) {
      tenant.onNotify = onNotify;
    },
    async close() {
      // Close during this run's turn, so that its data is swapped in and the next swap drops it.
      await inTurn(async () => {
        tenant.state = "closed";
      });
      tenancy.leave(tenant);
    },
  };
  return { ...databaseOn(own, log), isIdle: () => underWay === 0 };
}
