// Writes the next migration from what has changed in src/db/schema/ and sql/, and then
// sql/schema.sql. With --check, it writes nothing, and fails if there would be something to write.
import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import postgres from "postgres";
import config from "../drizzle.config.js";
import { JOURNAL } from "../src/db/migrate.js";
import { postgresBin, startCluster, withDatabaseName } from "../test/support/cluster.js";
import { ROOT } from "../test/support/spawn.js";
import { sqlDifference } from "./sql-difference.js";

const DUMP = "sql/schema.sql";
const HEADER =
  "-- The schema as the migrations leave it. `npm run migration` writes this file.\n\n";

function migrationsIn(folder: string): string[] {
  const { entries } = JSON.parse(readFileSync(join(folder, "meta/_journal.json"), "utf8"));
  return entries.map(({ tag }: { tag: string }) => join(folder, `${tag}.sql`));
}

/** Returns the file that drizzle-kit wrote, if it wrote one. */
function generate(folder: string, ...flags: string[]): string | undefined {
  const known = migrationsIn(folder).length;
  // drizzle-kit takes no --out beside a config file, so the file's settings go as flags.
  const settings = [`--dialect=${config.dialect}`, `--schema=${config.schema}`, `--out=${folder}`];
  const said = execFileSync("npx", ["drizzle-kit", "generate", ...settings, ...flags], {
    encoding: "utf8",
  });
  const written = migrationsIn(folder)[known];
  // It exits with 0 after an error too.
  if (!written && !said.includes("No schema changes")) throw new Error(said);
  return written;
}

async function migrated(clusterUrl: string, name: string, folder: string): Promise<string> {
  const admin = postgres(clusterUrl);
  await admin`create database ${admin(name)}`.finally(() => admin.end());
  const url = withDatabaseName(clusterUrl, name);
  const sql = postgres(url, { onnotice() {} });
  const texts = migrationsIn(folder).map((file) => readFileSync(file, "utf8"));
  await sql
    .unsafe(["create schema taskledger;", JOURNAL, ...texts].join("\n"))
    .finally(() => sql.end());
  return url;
}

function dumpOf(url: string): string {
  const flags = ["--schema-only", "--no-owner", "--schema=taskledger", url];
  const dump = execFileSync(join(postgresBin() ?? "", "pg_dump"), flags, { encoding: "utf8" });
  // pg_dump's own remarks and settings change with its version, and its \restrict key every time.
  const noise =
    /^(--\n-- (Name:|PostgreSQL).*\n--|-- Dumped.*|\\.*|SET .*|SELECT pg_catalog.*)\n/gm;
  const statements = dump.replace(noise, "").replace(/\n{3,}/g, "\n\n");
  return `${HEADER}${statements.trim()}\n`;
}

const { values, positionals } = parseArgs({
  options: { check: { type: "boolean" } },
  allowPositionals: true,
});
const name = `--name=${positionals[0] ?? "changes"}`;

process.chdir(ROOT);
// drizzle-kit takes only a relative folder.
const draft = mkdtempSync("node_modules/.migrations-");
const cluster = await startCluster({ fsync: "off" });
try {
  cpSync(config.out, draft, { recursive: true });
  let next = generate(draft, name);
  const sql = postgres(await migrated(cluster.url, "draft", draft), { max: 1, onnotice() {} });
  const changes = await sqlDifference(sql).finally(() => sql.end());
  if (changes.length > 0) {
    next ??= generate(draft, name, "--custom") as string;
    appendFileSync(next, `\n\n${changes.join("\n")}`);
  }
  const dump = dumpOf(await migrated(cluster.url, "whole", draft));

  if (!values.check) {
    cpSync(draft, config.out, { recursive: true });
    writeFileSync(DUMP, dump);
    console.log(next ? `Wrote ${migrationsIn(config.out).at(-1)}` : "Nothing has changed.");
  } else if (next) {
    console.error(`No migration makes these changes:\n${readFileSync(next, "utf8")}`);
    console.error("Run `npm run migration -- <name>`.");
    process.exitCode = 1;
  } else if (dump !== readFileSync(DUMP, "utf8")) {
    console.error(`${DUMP} is out of date. Run \`npm run migration\`, with Postgres 15.`);
    process.exitCode = 1;
  } else {
    console.log(`The Drizzle schema, sql/, the migrations and ${DUMP} agree.`);
  }
} finally {
  rmSync(draft, { recursive: true });
  await cluster.remove();
}
