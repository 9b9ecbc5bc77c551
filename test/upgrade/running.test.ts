import { join } from "node:path";
import postgres from "postgres";
import { defineTask } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { gate, startLedger } from "../support/ledger.js";
import { cli, work } from "../support/processes.js";
import { earlierRelease, importRelease, RELEASES } from "../support/release.js";
import { ROOT, spawnNode, started } from "../support/spawn.js";
import { wire2026 } from "../support/wire.js";

/**
 * Starts `taskledger migrate`, and stops it once it has locked the tables. Returns the way to let it
 * go on, which first waits until statements that match its patterns are waiting behind it.
 */
async function holdMigration({ url, sql }) {
  const holder = await sql.reserve();
  await holder`select pg_advisory_lock(1)`;
  await sql.unsafe(`
    create function public.hold() returns trigger language plpgsql as $$
    begin
      set local lock_timeout = 0;
      perform pg_advisory_xact_lock(1);
      return null;
    end $$;
    create trigger hold after insert on taskledger.migrations execute function public.hold()`);
  const migration = cli(["migrate"], { env: { DATABASE_URL: url } });
  const waitsFor = async (lock, statement) => {
    const waiting = () => sql`
      select from pg_stat_activity
      where datname = current_database() and wait_event = ${lock} and query ~ ${statement}`;
    await expect.poll(waiting).not.toHaveLength(0);
  };
  await waitsFor("advisory", "taskledger.migrations");
  return async (...statements) => {
    for (const statement of statements) await waitsFor("relation", statement);
    await holder`select pg_advisory_unlock(1)`;
    holder.release();
    expect(await migration).toMatchObject({ code: 0 });
  };
}

describeOnPostgres.each(RELEASES)("while the database of release %s is migrated", (version) => {
  async function setUp() {
    const database = await freshDatabase({ empty: true });
    await (await (await importRelease(version)).openLedger({ databaseUrl: database.url })).close();
    const session = postgres(database.url, { max: 1 });
    onTestFinished(() => session.end({ timeout: 0 }));
    const submit = (on = session) => on`select taskledger.submit('report') as id`.execute();
    // A session that has submitted before has the functions, and the shape of a row, in its caches.
    await submit();
    return { database, session, submit };
  }
  const queued = ({ sql }) => sql`select id from taskledger.tasks where queued_at is not null`;

  test("a SQL submit waits for the lock, and then succeeds", async () => {
    const { database, submit } = await setUp();
    const goOn = await holdMigration(database);
    const [[submitted]] = await Promise.all([submit(), goOn("submit")]);
    expect(await queued(database)).toContainEqual(submitted);
  });

  test("so does one in a transaction that began before the migration did", async () => {
    const { database, session, submit } = await setUp();
    const [began, locked] = [gate(), gate()];
    const transaction = session.begin(async (tx) => {
      began.open();
      await locked;
      return submit(tx);
    });
    await began;
    const goOn = await holdMigration(database);
    locked.open();
    const [[submitted]] = await Promise.all([transaction, goOn("submit")]);
    expect(await queued(database)).toContainEqual(submitted);
  });
});

describeOnPostgres("a process of release 0.2.0 that is left running", () => {
  test("is not stopped by a new release's command that only looks after keys or the history", async () => {
    const { url: databaseUrl } = await freshDatabase({ empty: true });
    const env = { DATABASE_URL: databaseUrl };
    const release = await importRelease("0.2.0");
    const tools = [release.defineTask({ name: "job", handler: () => "done" })];
    const old = await release.openLedger({ databaseUrl, logLevel: "silent", tools });
    onTestFinished(() => old.close());
    await old.startWorker();

    for (const command of ["key list", "audit checkpoint", "prune --before 1d"]) {
      const refusal = { code: 1, stderr: expect.stringContaining("from an earlier release") };
      expect(await cli(command.split(" "), { env })).toMatchObject(refusal);
    }
    expect(await old.wait(await old.submit("job"))).toMatchObject({ status: "completed" });
    await cli(["migrate"], { env });
    expect(await cli(["key", "list"], { env })).toMatchObject({ code: 0 });
  });

  test("gives up the task that it held at no cost in attempts, and its waiting claim takes none", async () => {
    const database = await freshDatabase({ empty: true });
    const { url: databaseUrl, sql } = database;
    const release = await importRelease("0.2.0");
    const signals = [];
    const job = (handler) => ({ name: "job", retry: { maxAttempts: 1 }, handler });
    const old = await release.openLedger({
      databaseUrl,
      logLevel: "silent",
      tools: [
        release.defineTask(
          job(async (_, ctx) => {
            await ctx.step("first", () => "old");
            signals.push(ctx.signal);
            await gate();
          }),
        ),
      ],
    });
    onTestFinished(() => old.close());
    await old.startWorker();
    const id = await old.submit("job");
    await expect.poll(() => signals).toHaveLength(1);

    const goOn = await holdMigration(database);
    await goOn("_claim_tasks");
    await expect.poll(() => signals[0].aborted).toBe(true);
    const events = await sql`select event, actor from taskledger.history(${id})`;
    expect(events.slice(3)).toEqual([{ event: "released", actor: "migration" }]);

    const tools = [defineTask(job((_, ctx) => ctx.step("first", () => "new")))];
    const ledger = await startLedger({ databaseUrl, tools });
    expect(await ledger.wait(id)).toMatchObject({
      attempt: 1,
      result: { content: [{ text: "old" }] },
    });
    expect(signals).toHaveLength(1);
  });

  test("takes no task after the migration, loses none that it accepts, and cannot start again", async () => {
    const { url: DATABASE_URL, sql } = await freshDatabase({ empty: true });
    const env = { DATABASE_URL };
    const tools = join(ROOT, "test/upgrade/tools");
    const serveOld = () =>
      spawnNode(
        [join(earlierRelease("0.2.0"), "dist/cli/main.js"), "serve", tools, "--port", "0"],
        {
          env,
        },
      );
    const old = serveOld();
    onTestFinished(() => old.kill());
    const wire = wire2026((await started(old)).url);

    const accepted = new Map();
    let stopped = false;
    onTestFinished(() => {
      stopped = true;
    });
    const load = Promise.all(
      Array.from({ length: 2 }, async (_, n) => {
        while (!stopped) {
          // A call that waits for the migration may be refused, and its caller is told so.
          const { result } = await wire.request("tools/call", { name: "order", arguments: { n } });
          if (!result) continue;
          accepted.set(result.taskId, String(n * 2 + 1));
          await sql`select taskledger.signal(${result.taskId}, 'paid', '1'), pg_sleep(0.02)`;
        }
      }),
    );
    const during = (step) => Promise.race([step, load]);
    const moreOrders = (from = accepted.size) =>
      during(expect.poll(() => accepted.size).toBeGreaterThan(from + 20));

    await moreOrders();
    expect(await during(cli(["migrate"], { env }))).toMatchObject({ code: 0 });
    const [{ last }] = await sql`
      select max(id) as last from taskledger.task_events where event in ('started', 'resumed')`;
    await moreOrders();
    expect(await sql`select from taskledger.tasks where worker is not null`).toEqual([]);
    expect(
      await sql`select from taskledger.task_events where event in ('started', 'resumed') and id > ${last}`,
    ).toEqual([]);

    await during(work(tools, env));
    await moreOrders();
    stopped = true;
    await load;
    await expect
      .poll(() => sql`select from taskledger.tasks where finished_at is null`)
      .toEqual([]);
    const tasks = await sql`
      select id, result #>> '{content,0,text}' as text, failures, lapses from taskledger.tasks`;
    expect(new Map(tasks.map(({ id, text }) => [id, text]))).toEqual(accepted);
    expect(tasks.filter(({ failures, lapses }) => failures > 1 || lapses > 0)).toEqual([]);

    expect(await old.kill("SIGTERM")).toBe(0);
    const again = serveOld();
    expect(await again.exited).toBe(1);
    expect(again.stderr).toContain("migrated by a newer taskledger");
  });
});
