// Drizzle's files and journal format, but not its migrator, which takes no lock.
import { setTimeout as delay } from "node:timers/promises";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import type { Driver, Query } from "./driver.js";
import { BusyError, translateError } from "./errors.js";
import { pendingMigrations } from "./pending-migrations.js";

export const JOURNAL = `
  create table if not exists taskledger.migrations (
    id serial primary key, hash text not null, created_at bigint);
  alter table taskledger.migrations
    add column if not exists breaking boolean not null default false;`;

/**
 * Locks every table and view before any is changed, so that no running process sees a half-migrated
 * schema. Those processes take locks in several orders, so this waits only for its first lock. If a
 * later one is held, it releases them all, long before Postgres looks for a deadlock, and starts
 * again with that one.
 */
const LOCK_SCHEMA = `
  do $$
  declare
    wanted regclass[] := array(
      select oid from pg_class
      where relnamespace = 'taskledger'::regnamespace and relkind in ('r', 'p', 'v')
        and relname <> 'migrations'
      order by relkind = 'v', relname <> 'tasks', relname);
    relation regclass;
  begin
    -- This mode holds up no statement of ours, and autovacuum gives way to it after a second.
    set local lock_timeout = '3s';
    foreach relation in array wanted loop
      execute format('lock table %s in share update exclusive mode', relation);
    end loop;

    for try in 1..20 loop
      begin
        set local lock_timeout = '250ms';
        foreach relation in array wanted loop
          execute format('lock table %s', relation);
          set local lock_timeout = '10ms';
        end loop;
        set local lock_timeout = '250ms';
        return;
      exception when lock_not_available then
        if relation = wanted[1] or try = 20 then raise; end if;
        wanted := relation || array_remove(wanted, relation);
      end;
    end loop;
  end $$`;

// Oldest first. Another role's session shows no start, and is listed anyway.
const BLOCKERS = `
  select a.pid, a.usename as role, a.application_name as application, a.xact_start as since
  from pg_stat_activity a
  where a.datname = current_database() and coalesce(a.xact_start < now() - interval '1 s', true)
    and a.pid in (
      select l.pid from pg_locks l join pg_class c on c.oid = l.relation
      where l.granted and c.relnamespace = 'taskledger'::regnamespace)
  order by a.xact_start limit 5`;

const MIGRATION_LOCK = "select pg_advisory_xact_lock(hashtextextended('taskledger migrate', 0))";

// Each transaction holds a lock on its own virtual id.
const OPEN_TRANSACTIONS = `
  select virtualxid as id from pg_locks
  where locktype = 'virtualxid' and granted and pid <> pg_backend_pid()`;

const ANY_WAITING = `
  select from pg_locks l join pg_class c on c.oid = l.relation
  where not l.granted and l.virtualtransaction = any ($1::text[])
    and c.relnamespace = 'taskledger'::regnamespace`;

const LONGEST_PAUSE_MS = 2000;
const REPORT_EVERY_TRIES = 15;

/** Retries for as long as another transaction blocks it. Running processes go on meanwhile. */
export async function migrate(driver: Driver, log: Log): Promise<void> {
  let stale: string[] | undefined;
  for (let tries = 1; ; tries++) {
    try {
      // An up-to-date database needs no lock, and no right to create anything.
      if ((await pendingMigrations(driver.query)).length === 0) return;
      stale ??= await applyEarly(driver);
      await apply(driver, stale);
      return;
    } catch (error) {
      if (!(translateError(error) instanceof BusyError)) throw error;
    }
    if (tries % REPORT_EVERY_TRIES === 3) {
      const sessions = await driver.query(BLOCKERS);
      log.warn({ sessions }, "the migration waits for other transactions to end");
    }
    await delay(Math.min(250 * tries, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2));
  }
}

/** For a command that runs beside live servers, and must not break them as a side effect. */
export async function migrateUnlessBreaking(driver: Driver, log: Log): Promise<void> {
  const pending = await pendingMigrations(driver.query);
  if (pending[0]?.isFirst || !pending.some(({ breaking }) => breaking)) return migrate(driver, log);
  throw new LedgerError(
    "conflict",
    "The database is from an earlier release, which cannot use it once it is migrated. Read the changelog, and then run `taskledger migrate`.",
  );
}

export async function checkMigrations(query: Query): Promise<void> {
  if ((await pendingMigrations(query)).length === 0) return;
  throw new LedgerError("conflict", "The database is not up to date. Run `taskledger migrate`.");
}

/**
 * Commits the pending migrations that are marked `-- early`. Returns the transactions that were
 * open at that time, since they may still be running the old functions.
 */
async function applyEarly(driver: Driver): Promise<string[]> {
  let changed = false;
  await driver.transaction(async (query, script) => {
    await query(MIGRATION_LOCK);
    const pending = await pendingMigrations(query);
    // A new database has no sessions to prepare.
    if (pending[0]?.isFirst) return;
    for (const { sql } of pending.filter(({ early }) => early)) {
      await script(sql);
      changed = true;
    }
  });
  return changed ? (await driver.query<{ id: string }>(OPEN_TRANSACTIONS)).map(({ id }) => id) : [];
}

function apply(driver: Driver, stale: string[]): Promise<void> {
  return driver.transaction(async (query, script) => {
    await query(MIGRATION_LOCK);
    const pending = await pendingMigrations(query);
    if (pending.length === 0) return;
    // CREATE SCHEMA IF NOT EXISTS wants a right on the database even when the schema is there.
    const [schema] = await query("select 1 from pg_namespace where nspname = 'taskledger'");
    await script(schema ? LOCK_SCHEMA : "create schema taskledger");
    await script(JOURNAL);
    // Logical replication leaves the sequence at its start.
    await query(
      "select setval('taskledger.migrations_id_seq', max(id)) from taskledger.migrations",
    );
    for (const { sql, hash, stamp, breaking } of pending) {
      await script(sql);
      await query(
        "insert into taskledger.migrations (hash, created_at, breaking) values ($1, $2, $3)",
        [hash, stamp, breaking],
      );
    }
    // A waiting transaction may be inside a function that works only on the old tables. Roll back,
    // so that it finishes first.
    if (stale.length > 0 && (await query(ANY_WAITING, [stale])).length > 0) throw new BusyError();
  });
}
