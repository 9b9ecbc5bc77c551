import { createHash } from "node:crypto";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineTask, openLedger } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { startLedger } from "../support/ledger.js";
import { cli } from "../support/processes.js";
import { ROOT, spawnNode } from "../support/spawn.js";
import { wire2026 } from "../support/wire.js";

const { entries } = JSON.parse(readFileSync(join(ROOT, "migrations/meta/_journal.json"), "utf8"));

const noop = defineTask({ name: "noop", handler: () => "done" });

/** The CLI of a copy of this package that has these migrations more. */
function laterRelease(texts) {
  const folder = tempFolder();
  for (const path of ["dist", "migrations", "package.json"])
    cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  const added = texts.map((text, n) => {
    writeFileSync(join(folder, `migrations/later_${n}.sql`), text);
    return { tag: `later_${n}`, when: entries.at(-1).when + n + 1 };
  });
  const journal = JSON.stringify({ entries: [...entries, ...added] });
  writeFileSync(join(folder, "migrations/meta/_journal.json"), journal);
  return join(folder, "dist/cli/main.js");
}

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

  test("a newer schema is used, unless one of its migrations is marked breaking", async () => {
    const { url, sql } = await freshDatabase();
    const env = { DATABASE_URL: url };
    const migrateWith = async (...texts) => {
      const newer = spawnNode([laterRelease(texts), "migrate"], { env });
      expect(await newer.exited, newer.stderr).toBe(0);
    };
    const compatible = "alter table taskledger.tasks add column colour text; -- breaking nothing";

    await migrateWith(compatible);
    const ledger = await startLedger({ databaseUrl: url, tools: [noop] });
    expect((await ledger.wait(await ledger.submit("noop"))).status).toBe("completed");
    await (await openLedger({ databaseUrl: url, migrate: false })).close();

    await migrateWith(
      compatible,
      "-- breaking\r\nalter table taskledger.tasks drop column colour;",
    );
    expect(await sql`select 1 from taskledger.migrations`).toHaveLength(entries.length + 2);
    for (const migrate of [true, false]) {
      await expect(openLedger({ databaseUrl: url, migrate })).rejects.toThrow(
        /newer taskledger.*Upgrade/,
      );
    }
  });

  test("a migration that was changed after it was applied is named, but not for its line endings", async () => {
    const { url, sql } = await freshDatabase();
    const { tag, when } = entries[2];
    const text = readFileSync(join(ROOT, "migrations", `${tag}.sql`), "utf8");
    const appliedAs = (applied) => sql`
      update taskledger.migrations set hash = ${createHash("sha256").update(applied).digest("hex")}
      where created_at = ${when}`;

    await appliedAs(text.replace(/\r?\n/g, "\r\n"));
    await (await openLedger({ databaseUrl: url })).close();
    await appliedAs(`${text}select 1;`);
    for (const migrate of [true, false]) {
      await expect(openLedger({ databaseUrl: url, migrate })).rejects.toThrow(
        `The migration ${tag} was changed after it was applied`,
      );
    }
  });

  test("a database that another line of migrations made is left alone", async () => {
    const { url, sql } = await freshDatabase();
    const { tag, when } = entries.at(-1);
    await sql`update taskledger.migrations set created_at = created_at + 1, breaking = false where created_at = ${when}`;
    await expect(openLedger({ databaseUrl: url })).rejects.toThrow(`lacks the migration ${tag}`);
  });

  test("a read and a submit that wait for a migration succeed, although it adds a column", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, poolSize: 2, worker: false });
    const owner = wire2026(ledger.url);
    const id = await ledger.submit("noop");
    for (const [n, [waitsIn, work]] of [
      ["_insert_tasks", () => ledger.submit("noop")],
      ["_read", async () => (await owner.request("tasks/get", { taskId: id })).result.taskId],
    ].entries()) {
      // A connection that has run the statement before has the shape of a row in its cache.
      await Promise.all([work(), work()]);
      let waiting: Promise<string>;
      await sql.begin(async (tx) => {
        await tx.unsafe(`alter table taskledger.tasks add column colour_${n} text`);
        waiting = work();
        const blocked = () => sql`
          select from pg_stat_activity
          where datname = current_database() and wait_event = 'relation' and query ~ ${waitsIn}`;
        await expect.poll(blocked).toHaveLength(1);
      });
      expect(await ledger.get(await waiting)).toMatchObject({ tool: "noop" });
    }
  });

  test("a submit that has often paused for a migration's lock still succeeds when a column is added", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, poolSize: 1, worker: false });
    await ledger.submit("noop");
    let waiting: Promise<string>;
    await sql.begin(async (tx) => {
      await tx`alter table taskledger.tasks add column colour text`;
      waiting = ledger.submit("noop");
      // Commits during the submit's fourth wait, which is too short to catch from here.
      await tx.unsafe(`do $$
        declare waits timestamptz[] := '{}';
        begin
          while cardinality(waits) < 4 and clock_timestamp() < now() + '30 s' loop
            perform pg_stat_clear_snapshot(), pg_sleep(0.001);
            waits := waits || array(
              select query_start from pg_stat_activity
              where datname = current_database() and wait_event = 'relation'
                and query ~ '_insert_tasks' and query_start <> all (waits));
          end loop;
        end $$`);
    });
    expect(await ledger.get(await waiting)).toMatchObject({ tool: "noop" });
  });

  test("behind an open transaction it says whose that is, and neither stalls nor deadlocks with running work", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, tools: [noop] });
    const session = await sql.reserve();
    await session`begin`;
    const [{ pid }] = await session`select pg_backend_pid() as pid, count(*) from taskledger.tasks`;

    let done = 0;
    let stopped = false;
    const load = Promise.all(
      Array.from({ length: 8 }, async () => {
        for (; !stopped; done++) await ledger.wait(await ledger.submit("noop"));
      }),
    );
    const changes = ["task_steps", "tools", "task_events", "tasks"].map(
      (table) => `alter table taskledger.${table} add column colour text; select pg_sleep(0.05);`,
    );
    const newer = spawnNode([laterRelease([changes.join("\n")]), "migrate"], {
      env: { DATABASE_URL: url },
    });
    onTestFinished(() => newer.kill());
    await expect.poll(newer.logs).toMatchObject([{ sessions: expect.any(Array) }]);
    expect(newer.logs()[0].sessions[0].pid).toBe(pid);
    const before = done;
    await expect.poll(() => done).toBeGreaterThan(before + 50);

    await session`commit`;
    expect(await newer.exited, newer.stderr).toBe(0);
    stopped = true;
    await load;
    await ledger.close();
    expect(
      await sql`select deadlocks::int from pg_stat_database where datname = current_database()`,
    ).toEqual([{ deadlocks: 0 }]);
  });
});
