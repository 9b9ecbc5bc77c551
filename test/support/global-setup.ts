import { createHash, randomBytes } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statfsSync,
} from "node:fs";
import { join } from "node:path";
import postgres from "postgres";
import { openLedger } from "taskledger";
import { postgresBin, startCluster, withDatabaseName } from "./cluster.js";
import { ROOT } from "./spawn.js";

// Tests that crash a database start a cluster of their own.
const NOT_DURABLE = {
  fsync: "off",
  full_page_writes: "off",
  wal_level: "minimal",
  max_wal_senders: 0,
};

/** Migrates, on each backend, the template that each test's storage is cloned from. */
export default async function setup({ provide }) {
  const memory = tmpdirInMemory();
  const [removePostgres] = await Promise.all([setUpPostgres(provide), setUpPglite(provide)]);
  return async () => {
    await removePostgres?.();
    if (memory) rmSync(memory, { recursive: true, force: true, maxRetries: 3 });
  };
}

/** Each test copies and deletes a database of about a thousand files, which a disk makes slow. */
function tmpdirInMemory() {
  if (!existsSync("/dev/shm")) return undefined;
  const { bavail, bsize } = statfsSync("/dev/shm");
  if (bavail * bsize < 6 * 2 ** 30) return undefined;
  process.env.TMPDIR = mkdtempSync("/dev/shm/taskledger-tests-");
  // Postgres may run as another user.
  chmodSync(process.env.TMPDIR, 0o1777);
  return process.env.TMPDIR;
}

/** Kept between runs, for as long as the migrations and the dependencies stay the same. */
async function setUpPglite(provide) {
  const inputs = ["sql/schema.sql", "migrations/meta/_journal.json", "package-lock.json"];
  const hash = createHash("sha256");
  for (const file of inputs) hash.update(readFileSync(join(ROOT, file)));
  const cache = join(ROOT, "node_modules/.cache/taskledger-tests");
  const dataDir = join(cache, hash.digest("hex"));
  if (!existsSync(dataDir)) {
    rmSync(cache, { recursive: true, force: true });
    await (await openLedger({ dataDir: `${dataDir}.new` })).close();
    renameSync(`${dataDir}.new`, dataDir);
  }
  provide("pglite", dataDir);
}

async function setUpPostgres(provide) {
  const given = process.env.TEST_DATABASE_URL;
  if (!given && !postgresBin()) {
    const message = "There is no TEST_DATABASE_URL and no Postgres to start.";
    if (process.env.CI) throw new Error(`${message} In CI no test may be skipped.`);
    console.warn(`${message} Tests run on PGlite; those that need several processes are skipped.`);
    provide("postgres", null);
    return;
  }

  const cluster = given ? undefined : await startCluster(NOT_DURABLE);
  const url = given ?? cluster.url;
  const admin = postgres(url, { max: 1, onnotice() {} });
  const template = `taskledger_test_${randomBytes(4).toString("hex")}`;
  await admin`create database ${admin(template)}`;
  // Debezium makes one by default. Under it, a table without a key refuses updates and deletes.
  const publisher = postgres(withDatabaseName(url, template), { max: 1, onnotice() {} });
  await publisher`create publication everything for all tables`;
  await publisher.end();
  await (await openLedger({ databaseUrl: withDatabaseName(url, template) })).close();
  provide("postgres", { url, template });

  return async () => {
    const ours =
      await admin`select datname from pg_database where starts_with(datname, ${template})`;
    if (!cluster)
      for (const { datname } of ours) await admin`drop database ${admin(datname)} with (force)`;
    await admin.end();
    await cluster?.remove();
  };
}
