import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { PGlite, Transaction } from "@electric-sql/pglite";
import { PgDialect } from "drizzle-orm/pg-core";
import { LedgerError, messageOf } from "../errors.js";
import type { Driver, DrizzleTransaction, Query } from "./driver.js";
import { readEmptyCluster } from "./empty-cluster.js";
import { lockFolder } from "./folder-lock.js";
import { camelKeys } from "./reserved.js";
import { untilAborted } from "./until-aborted.js";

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
  return PGlite.create({ loadDataDir: readEmptyCluster() });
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

  return {
    location,
    query: queryOn(db),
    urgentQuery: queryOn(db),
    transaction: (work) => db.transaction((tx) => work(queryOn(tx), (text) => tx.exec(text))),
    async reserve(work, signal) {
      const { PgliteSession, PgliteTransaction } = await import("drizzle-orm/pglite");
      const dialect = new PgDialect();
      return db.transaction(async (client) => {
        const session = new PgliteSession(client, dialect, undefined);
        const tx = new PgliteTransaction(dialect, session, undefined) as DrizzleTransaction;
        const value = await untilAborted(signal, () => work(tx, queryOn(client)));
        // This throws if an earlier statement failed, whereas the commit would roll back silently.
        await client.query("select");
        return value;
      });
    },
    listen: (channel, onNotify, onListen) =>
      void db.listen(channel, onNotify).then(onListen, () => {}),
    async close() {
      await db.runExclusive(async () => {});
      await db.close();
    },
  };
}

async function start(cluster: string): Promise<PGlite> {
  const { PGlite } = await import("@electric-sql/pglite");
  // The marker exists while the cluster is being written, so the start after a kill begins again.
  const marker = `${cluster}.incomplete`;
  if (existsSync(cluster) && !existsSync(marker)) return PGlite.create(cluster);
  await writeFile(marker, "");
  await rm(cluster, { recursive: true, force: true });
  await mkdir(cluster, { mode: 0o700 });
  const db = await PGlite.create(cluster, { loadDataDir: readEmptyCluster() });
  await rm(marker);
  return db;
}
