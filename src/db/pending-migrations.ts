import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { LedgerError } from "../errors.js";
import type { Query } from "./driver.js";

interface Migration {
  name: string;
  stamp: number;
  isFirst: boolean;
  sql: string;
  hash: string;
  /** Whether earlier releases must refuse the schema that it leaves. */
  breaking: boolean;
  /** Whether it is also run by itself, before any table is locked for the pending migrations. */
  early: boolean;
}

interface Applied {
  createdAt: number;
  hash: string;
  /** Missing in a database that 0.1.0 made, until it is migrated. */
  breaking?: boolean;
}

const FOLDER = new URL("../../migrations/", import.meta.url);
let known: Migration[] | undefined;

/** What this release has yet to apply. Refuses a database that it cannot work on. */
export async function pendingMigrations(query: Query): Promise<Migration[]> {
  known ??= readMigrations();
  const [journal] = await query(
    "select 1 from pg_tables where schemaname = 'taskledger' and tablename = 'migrations'",
  );
  if (!journal) return known;

  const rows = await query<Applied>("select * from taskledger.migrations");
  const applied = new Map(rows.map((row) => [Number(row.createdAt), row]));
  const pending = known.filter(({ stamp }) => !applied.has(stamp));
  for (const [stamp, { hash, breaking }] of applied) {
    const own = known.find((migration) => migration.stamp === stamp);
    // Git may have checked the file out with other line endings.
    if (own && hash !== own.hash && hash !== hashOf(own.sql.replaceAll("\n", "\r\n"))) {
      refuse(
        `The migration ${own.name} was changed after it was applied to this database. Put the original file back, and make the change in a new migration.`,
      );
    }
    if (!own && breaking) {
      refuse(
        "The database was migrated by a newer taskledger, in a way that this one cannot work with. Upgrade taskledger.",
      );
    }
    if (!own && pending[0]) {
      refuse(
        `The database lacks the migration ${pending[0].name}, but has one that this taskledger does not know. Use the build that migrated it.`,
      );
    }
  }
  return pending;
}

function readMigrations(): Migration[] {
  const read = (path: string): string => readFileSync(new URL(path, FOLDER), "utf8");
  const { entries } = JSON.parse(read("meta/_journal.json")) as {
    entries: { tag: string; when: number }[];
  };
  return entries.map(({ tag, when }, index) => {
    const sql = read(`${tag}.sql`).replaceAll("\r\n", "\n");
    const isMarked = (word: string): boolean =>
      new RegExp(`^\\s*--\\s*${word}\\s*$`, "im").test(sql);
    return {
      name: tag,
      stamp: when,
      isFirst: index === 0,
      sql,
      hash: hashOf(sql),
      breaking: isMarked("breaking"),
      early: isMarked("early"),
    };
  });
}

function hashOf(sql: string): string {
  return createHash("sha256").update(sql).digest("hex");
}

function refuse(message: string): never {
  throw new LedgerError("conflict", message);
}
