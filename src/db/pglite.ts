import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { PGlite, Transaction } from "@electric-sql/pglite";
import pLimit from "p-limit";
import postgres from "postgres";
import { LedgerError, messageOf } from "../errors.js";
import type { Driver, Query } from "./driver.js";
import { readEmptyCluster } from "./empty-cluster.js";
import { lockFolder } from "./folder-lock.js";
import { reserveOnPglite } from "./pglite-client.js";
import { flush, flushingOptions, flushTree } from "./pglite-flush.js";
import { startParams } from "./pglite-params.js";

export async function openPglite(dataDir: string): Promise<Driver> {
  const folder = resolve(dataDir);
  const location = `PGlite in ${folder}`;
  const refuse = (error: unknown): never => {
    if (error instanceof LedgerError) throw error;
    throw new LedgerError("unavailable", `Cannot use ${location}: ${messageOf(error)}`);
  };
  const unlock = await lockFolder(folder).catch(refuse);
  const db = await start(join(folder, "data")).catch(async (error: unknown) => {
    await unlock();
    return refuse(error);
  });
  const driver = pgliteDriver(db, location);
  return { ...driver, close: () => driver.close().then(unlock) };
}

export async function startInMemory(): Promise<PGlite> {
  const { PGlite } = await import("@electric-sql/pglite");
  return PGlite.create({ startParams: await startParams(), loadDataDir: readEmptyCluster() });
}

export function pgliteDriver(db: PGlite, location: string): Driver {
  const queryOn =
    (client: Pick<Transaction, "query">): Query =>
    async <Row>(text: string, params?: unknown[]) => {
      // PGlite runs on this thread, so yield first, or a busy worker would starve requests and
      // timers.
      await setImmediate();
      const { rows } = await client.query<object>(text, params);
      return rows.map(camelKeys) as Row[];
    };
  const inTurn = pLimit(1);
  const query: Query = (text, params) => inTurn(() => queryOn(db)(text, params));
  const reserve = reserveOnPglite(db);
  const caller = new AsyncLocalStorage<AbortSignal>();
  let holder: AbortSignal | undefined;

  return {
    location,
    query,
    urgentQuery: query,
    waitingQuery: query,
    transaction: (work) =>
      inTurn(() => db.transaction((tx) => work(queryOn(tx), (text) => tx.exec(text)))),
    reserve: (work, signal) =>
      inTurn(async () => {
        holder = signal;
        try {
          return await reserve((connection) => caller.run(signal, work, connection), signal);
        } finally {
          holder = undefined;
        }
      }),
    isReservedByCaller: () => holder !== undefined && caller.getStore() === holder,
    listen: (channel, onNotify, onListen) =>
      void inTurn(() => db.listen(channel, onNotify)).then(onListen, () => {}),
    close: () => inTurn(() => db.close()),
  };
}

function camelKeys(row: object): object {
  return Object.fromEntries(
    Object.entries(row).map(([key, value]) => [postgres.toCamel(key), value]),
  );
}

async function start(cluster: string): Promise<PGlite> {
  const { PGlite } = await import("@electric-sql/pglite");
  // The marker exists while the cluster is being written, so the start after a kill begins again.
  const marker = `${cluster}.incomplete`;
  if (existsSync(cluster) && !existsSync(marker))
    return PGlite.create(await flushingOptions(cluster));
  const folder = dirname(cluster);
  await writeFile(marker, "");
  await flush(folder);
  await rm(cluster, { recursive: true, force: true });
  await mkdir(cluster, { mode: 0o700 });
  const options = await flushingOptions(cluster);
  const db = await PGlite.create({ ...options, loadDataDir: readEmptyCluster() });
  // Postgres flushes only what it has written itself.
  await flushTree(cluster);
  await rm(marker);
  // A marker that came back after a power cut would have the next start delete the cluster.
  await flush(folder);
  await flush(dirname(folder));
  return db;
}
