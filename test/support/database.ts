import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { cpSync } from "node:fs";
import { join } from "node:path";
import postgres from "postgres";
import { describe, expect, inject, onTestFinished } from "vitest";
import { postgresBin, withDatabaseName } from "./cluster.js";
import { tempFolder } from "./files.js";

const server = inject("postgres");

const hasPostgres = server !== null;

// Shared by all the tests of this process. It connects at its first statement.
const admin = hasPostgres && postgres(server.url, { max: 1, onnotice() {} });

/** For tests that need several processes or connections, which PGlite cannot have. */
export const describeOnPostgres = describe.skipIf(!hasPostgres);

/** A database of the running test's own, with a client. It is migrated unless `empty`. */
export async function freshDatabase({ empty = false } = {}) {
  const name = `${server.template}_${randomBytes(4).toString("hex")}`;
  // Copying the files takes under half the CPU time of the default.
  await admin`create database ${admin(name)} template ${admin(empty ? "template0" : server.template)} strategy file_copy`;
  const url = withDatabaseName(server.url, name);
  const sql = postgres(url, { max: 4, onnotice() {} });
  onTestFinished(async () => {
    await sql.end({ timeout: 0 });
    await admin`drop database ${admin(name)} with (force)`;
  });
  return { url, sql };
}

export const BACKENDS = hasPostgres ? ["postgres", "pglite"] : ["pglite"];

/** The options that put a ledger on fresh storage: by default Postgres, where there is one. */
export async function freshStorage(backend = BACKENDS[0]) {
  return backend === "postgres"
    ? { databaseUrl: (await freshDatabase()).url }
    : { dataDir: freshDataDir() };
}

/** A migrated PGlite folder: a copy opens several times faster than a new one. */
export function freshDataDir() {
  const folder = tempFolder();
  cpSync(inject("pglite"), folder, { recursive: true });
  return folder;
}

/** Runs a script through the real psql, and returns what it printed. */
export function psql(url, script, ...flags) {
  const program = join(postgresBin() ?? "", "psql");
  return execFileSync(program, ["-X", "-v", "ON_ERROR_STOP=1", ...flags, url], {
    input: script,
    encoding: "utf8",
    stdio: "pipe",
  });
}

/** For tests that start and break a cluster of their own. */
export const describeWithBinaries = describe.skipIf(!process.env.CI && !postgresBin());

/** Waits until a session of this database waits for that kind of lock. */
export async function untilBlocked(sql, waitEvent) {
  const blocked = () => sql`
    select from pg_stat_activity where datname = current_database() and wait_event = ${waitEvent}`;
  await expect.poll(blocked).not.toHaveLength(0);
}
