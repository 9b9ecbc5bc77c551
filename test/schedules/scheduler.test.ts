import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineSchedule, defineTask } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { eraseOwner } from "../../dist/audit/erase-owner.js";
import { openAudit } from "../support/audit.js";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { startLedger } from "../support/ledger.js";
import { serve } from "../support/processes.js";

const EVERY_SECOND = "* * * * * *";
const YEARLY = "0 0 1 1 *";

const tick = defineTask({
  name: "tick",
  input: { type: "object" },
  handler: (args, { auth, scheduledAt }) => JSON.stringify({ args, auth, scheduledAt }),
});
const hold = defineTask({ name: "hold", handler: (_, ctx) => ctx.waitFor("go") });

async function setUp() {
  const { url, sql } = await freshDatabase();
  const start = (tools = [], options = {}) =>
    startLedger({ databaseUrl: url, tools: [tick, hold, ...tools], ...options });
  const row = async (name) =>
    (await sql`select * from taskledger.schedule_overview where name = ${name}`)[0];
  return {
    url,
    sql,
    start,
    row,
    runs: async (name) =>
      (
        await sql`select scheduled_at from taskledger.tasks where schedule = ${name} order by 1`
      ).map((task) => task.scheduled_at.getTime()),
    events: async () =>
      (
        await sql`select concat_ws(' ', event, message, actor) as text
          from taskledger.task_events where task_id is null order by id`
      ).map(({ text }) => text),
    /** As if no process had run for three years. */
    miss: (name) => sql`
      update taskledger.schedules set next_at = now() - interval '3 years' where name = ${name}`,
    movedOn: (name) => expect.poll(async () => (await row(name)).next_at > new Date()).toBe(true),
  };
}

const newYear = (offset = 0) => Date.UTC(new Date().getUTCFullYear() + offset, 0);

test.each(BACKENDS)(
  "on %s, a run has the schedule's arguments, owner and time",
  async (backend) => {
    const ledger = await startLedger({ backend, tools: [tick] });
    const args = { text: "a\0b \ud83d" };
    const auth = { owner: "ann", scopes: ["read"] };
    await ledger.schedule({
      name: "ann's",
      cron: EVERY_SECOND,
      tool: tick,
      arguments: args,
      ...auth,
    });
    const listed = async () => (await ledger.schedules()).schedules[0];
    await expect.poll(listed).toMatchObject({ state: "active", lastTaskId: expect.any(String) });
    expect(await ledger.pause("ann's")).toBe(true);

    const { lastTaskId, lastAt } = await listed();
    const { result } = await ledger.wait(lastTaskId);
    expect(JSON.parse(result.content[0].text)).toEqual({
      args,
      auth,
      scheduledAt: lastAt.toJSON(),
    });
    expect(lastAt.getMilliseconds()).toBe(0);
    expect((await ledger.history(lastTaskId))[0]).toMatchObject({ actor: "scheduler" });
    expect(await listed()).toMatchObject({
      state: "paused",
      nextAt: null,
      lastStatus: "completed",
    });
    expect([await ledger.unschedule("ann's"), await ledger.unschedule("ann's")]).toEqual([
      true,
      false,
    ]);
  },
);

describeOnPostgres("schedules", () => {
  test("three replicas run each time of 1,200 schedules once", async () => {
    const { sql, start } = await setUp();
    await Promise.all([start(), start(), start()]);
    await sql`
      insert into taskledger.schedules (name, cron, tool, next_at)
      select n, ${YEARLY}, 'elsewhere', now() - interval '2 years' from generate_series(1, 1200) n`;
    await sql`notify taskledger, 'sql scheduled'`;
    await expect
      .poll(() => sql`select count(*)::int from taskledger.schedules where next_at < now()`)
      .toEqual([{ count: 0 }]);
    expect(
      await sql`select count(*)::int as runs, count(distinct schedule)::int as schedules,
        array_agg(distinct extract(epoch from scheduled_at)::float8 * 1000) as times
        from taskledger.tasks`,
    ).toEqual([{ runs: 1200, schedules: 1200, times: [newYear()] }]);
  });

  test("a scheduler that dies between moving a time on and starting its task loses nothing", async () => {
    const { sql, start, runs, miss, movedOn } = await setUp();
    const ledger = await start([], { logLevel: "silent" });
    await ledger.schedule({ name: "y", cron: YEARLY, tool: tick });
    await sql.begin(async (tx) => {
      await tx`select pg_advisory_xact_lock(1)`;
      await sql.unsafe(`
        create function stall() returns trigger language plpgsql
          as 'begin perform pg_advisory_xact_lock(1); return new; end';
        create trigger stall before insert on taskledger.tasks for each row execute function stall()`);
      await miss("y");
      await expect
        .poll(
          () => sql`select pg_terminate_backend(pid, 5000) from pg_stat_activity
            where datname = current_database() and wait_event = 'advisory'`,
        )
        .toHaveLength(1);
    });
    await movedOn("y");
    expect(await runs("y")).toEqual([newYear()]);
  });

  test("after downtime the last missed time runs, and after a pause or a new cron none does", async () => {
    const { start, runs, miss, movedOn, row, events } = await setUp();
    const declare = (changed) =>
      Object.entries({ down: YEARLY, paused: YEARLY, changed }).map(([name, cron]) =>
        defineSchedule({ name, cron, tool: tick }),
      );
    const first = await start(declare(YEARLY));
    await first.pause("paused");
    await first.close();
    await Promise.all(["down", "paused", "changed"].map(miss));

    const second = await start(declare("1 0 1 1 *"));
    await movedOn("down");
    expect(await row("paused")).toMatchObject({ state: "paused" });
    await second.unpause("paused");
    await movedOn("paused");
    expect(await Promise.all(["down", "paused", "changed"].map(runs))).toEqual([
      [newYear()],
      [],
      [],
    ]);
    expect((await row("changed")).next_at.getTime()).toBe(newYear(1) + 60_000);
    expect((await events()).slice(3)).toEqual([
      "paused paused library",
      "scheduled changed scheduler",
      "unpaused paused library",
    ]);
  });

  test("times are skipped while the last run is unfinished, unless overlap is allowed", async () => {
    const { start, runs, row, events } = await setUp();
    const ledger = await start([
      defineSchedule({ name: "skip", cron: EVERY_SECOND, tool: hold }),
      defineSchedule({ name: "allow", cron: EVERY_SECOND, tool: hold, overlap: "allow" }),
    ]);
    await expect.poll(async () => (await runs("allow")).length).toBeGreaterThan(2);
    expect(await runs("skip")).toHaveLength(1);
    const { last_task_id: id, note } = await row("skip");
    expect(note).toContain("skipped");
    expect((await events()).slice(2)).toEqual(["skipped skip scheduler"]);
    await expect(ledger.runSchedule("skip")).rejects.toThrow(`task ${id}, has not finished`);

    await ledger.cancel(id);
    await expect.poll(() => runs("skip")).toHaveLength(2);
  });

  test("a schedule lasts while any process declares it, and comes back with one", async () => {
    const { sql, start, row, runs, miss, movedOn } = await setUp();
    const [old, clock] = ["old", "clock"].map((name) =>
      defineSchedule({ name, cron: YEARLY, tool: tick }),
    );
    const before = await start([old], { lease: "1s" });
    const after = await start([], { lease: "1s" });
    await (await start([clock], { lease: "1s", worker: false })).close();
    await expect.poll(() => row("clock")).toMatchObject({ state: "retired", next_at: null });
    expect(await row("old")).toMatchObject({ state: "active", declared: true });
    for (const change of [() => after.unschedule("old"), () => after.schedule(old)])
      await expect(change()).rejects.toThrow("declared in the code of a running process");

    await miss("clock");
    await miss("old");
    await movedOn("old");
    expect(await runs("clock")).toEqual([]);
    const back = await start([clock]);
    await expect.poll(() => runs("clock")).toEqual([newYear()]);

    await Promise.all([before.close(), back.close()]);
    await after.schedule({ name: "made", cron: YEARLY, tool: tick });
    await sql`update taskledger.schedule_declarations set alive_until = now() - interval '8 days'`;
    await start();
    await expect
      .poll(async () => (await after.schedules()).schedules)
      .toMatchObject([{ name: "made" }]);
  });

  test("a cron that was broken in SQL stops only its own schedule, until it is mended", async () => {
    const { sql, start, row, runs, miss, movedOn } = await setUp();
    const ledger = await start([], { logLevel: "silent" });
    for (const name of ["a", "b"]) await ledger.schedule({ name, cron: YEARLY, tool: tick });
    await miss("b");
    await sql`update taskledger.schedules set cron = '61 * * * *' where name = 'a'`;
    await expect
      .poll(() => row("a"))
      .toMatchObject({ state: "broken", note: expect.stringMatching(/^cron: .*61/) });
    await expect.poll(() => runs("b")).toHaveLength(1);
    await sql`update taskledger.schedules set cron = ${YEARLY} where name = 'a'`;
    await movedOn("a");
    expect(await runs("a")).toEqual([]);
  });

  test("pauses and schedules are sealed, and erasing an owner leaves nothing of theirs", async () => {
    const { url, sql, start } = await setUp();
    const ledger = await start();
    for (const owner of ["ann@example.com", "bob"]) {
      await ledger.schedule({ name: `for ${owner}`, cron: YEARLY, tool: tick, owner });
      await ledger.wait(await ledger.runSchedule(`for ${owner}`));
      await ledger.pause(`for ${owner}`);
    }
    await ledger.pause("tick");
    const audit = await openAudit({ databaseUrl: url });
    onTestFinished(() => audit.close());
    const checkpoint = await audit.checkpoint();

    await eraseOwner(audit.db, "ann@example.com", "cli");
    expect((await ledger.schedules()).schedules).toMatchObject([{ name: "for bob" }]);
    for (const table of ["tasks", "task_events"])
      expect(await sql`select from taskledger.${sql(table)} t where t::text ~ 'ann@'`).toHaveLength(
        0,
      );
    await audit.checkpoint();
    expect((await audit.verify(checkpoint)).problems).toEqual([]);

    await sql.unsafe(`set session_replication_role = replica;
      update taskledger.task_events set actor = 'bob' where event = 'paused' and message = 'tick'`);
    expect((await audit.verify(checkpoint)).problems).toEqual([expect.stringContaining("actor")]);
  });

  test("serve --watch declares a changed schedule at once, and keeps it through a bad edit", async () => {
    const { url, row } = await setUp();
    const file = (name, cron) => `import { defineSchedule, defineTask } from "taskledger";
      export const tool = defineTask({ name: "t", handler: () => "" });
      export const schedule = defineSchedule({ name: "${name}", cron: "${cron}", tool });`;
    const folder = tempFolder({ "tools/t.ts": file("first", YEARLY) });
    const save = (...fields) => writeFileSync(join(folder, "tools/t.ts"), file(...fields));
    const server = await serve(join(folder, "tools"), { DATABASE_URL: url }, "--watch");

    save("first", "never");
    await expect.poll(() => server.stderr).toMatch(/t\.ts: Invalid schedule .*cron: /);
    expect(await row("first")).toMatchObject({ state: "active", cron: YEARLY });
    save("second", EVERY_SECOND);
    await expect.poll(() => row("second")).toMatchObject({ last_task_id: expect.any(String) });
    expect(await row("first")).toMatchObject({ state: "retired" });
  });
});
