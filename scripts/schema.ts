// Writes sql/schema.sql from the migrations. With --check, fails if that file is out of date, or if
// src/store/schema.ts has a change that no migration makes.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { postgresBin, startCluster } from "../test/support/cluster.js";
import { CLI, ROOT } from "../test/support/spawn.js";

const DUMP = join(ROOT, "sql/schema.sql");
const HEADER = "-- The schema as the migrations leave it. `npm run schema` writes this file.\n\n";

async function dumpSchema(): Promise<string> {
  const cluster = await startCluster();
  try {
    const env = { ...process.env, DATABASE_URL: cluster.url };
    execFileSync(process.execPath, [CLI, "migrate"], { env });
    const flags = ["--schema-only", "--no-owner", "--schema=taskledger", cluster.url];
    const dump = execFileSync(join(postgresBin() ?? "", "pg_dump"), flags, { encoding: "utf8" });
    // pg_dump's own remarks and settings change with its version, and its \restrict key every time.
    const noise =
      /^(--\n-- (Name:|PostgreSQL).*\n--|-- Dumped.*|\\.*|SET .*|SELECT pg_catalog.*)\n/gm;
    return `${HEADER}${dump
      .replace(noise, "")
      .replace(/\n{3,}/g, "\n\n")
      .trim()}\n`;
  } finally {
    await cluster.remove();
  }
}

function migrationsMatchSchema(): boolean {
  // drizzle-kit takes only a relative folder.
  const copy = mkdtempSync("node_modules/.migrations-");
  try {
    cpSync("migrations", copy, { recursive: true });
    const flags = ["--dialect=postgresql", "--schema=src/store/schema.ts", `--out=${copy}`];
    const said = execFileSync("npx", ["drizzle-kit", "generate", ...flags], { encoding: "utf8" });
    return said.includes("No schema changes");
  } finally {
    rmSync(copy, { recursive: true });
  }
}

process.chdir(ROOT);
const dump = await dumpSchema();
if (!process.argv.includes("--check")) {
  writeFileSync(DUMP, dump);
} else if (!migrationsMatchSchema()) {
  console.error("src/store/schema.ts and the migrations differ. Run `npx drizzle-kit generate`.");
  process.exitCode = 1;
} else if (dump !== readFileSync(DUMP, "utf8")) {
  console.error("sql/schema.sql is out of date. Run `npm run schema`, with Postgres 15.");
  process.exitCode = 1;
} else {
  console.log("The Drizzle schema, the migrations and sql/schema.sql agree.");
}
