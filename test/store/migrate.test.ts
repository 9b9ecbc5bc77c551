import { readFileSync } from "node:fs";
import { join } from "node:path";
import { openLedger } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { cli } from "../support/processes.js";
import { ROOT } from "../support/spawn.js";

const { entries } = JSON.parse(readFileSync(join(ROOT, "migrations/meta/_journal.json"), "utf8"));

describeOnPostgres("migrating", () => {
  test("replicas that start at once apply each migration once, inside our schema", async () => {
    const { url, sql } = await freshDatabase({ empty: true });
    const ledgers = await Promise.all(
      Array.from({ length: 6 }, () => openLedger({ databaseUrl: url })),
    );
    await Promise.all(ledgers.map((ledger) => ledger.close()));

    expect(await sql`select 1 from taskledger.migrations`).toHaveLength(entries.length);
    expect(
      await sql`select 1 from pg_tables where schemaname not in ('taskledger', 'pg_catalog', 'information_schema')`,
    ).toHaveLength(0);
  });

  test("told not to migrate, a process refuses an old database until `migrate` has run", async () => {
    const { url } = await freshDatabase({ empty: true });
    await expect(openLedger({ databaseUrl: url, migrate: false })).rejects.toThrow(
      "Run `taskledger migrate`",
    );
    expect(
      await cli(["migrate"], { env: { DATABASE_URL: url, TASKLEDGER_MIGRATE: "false" } }),
    ).toMatchObject({ code: 0, stdout: expect.stringContaining("up to date") });
    await (await openLedger({ databaseUrl: url, migrate: false })).close();
  });

  test("a database that needs newer code is refused", async () => {
    const { url, sql } = await freshDatabase();
    await sql`insert into taskledger.migrations (hash, created_at) values ('future', 9999999999999)`;
    for (const migrate of [true, false]) {
      await expect(openLedger({ databaseUrl: url, migrate })).rejects.toThrow(
        /newer taskledger.*Upgrade/,
      );
    }
  });
});
