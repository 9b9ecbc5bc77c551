import { setTimeout as delay } from "node:timers/promises";
import { z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";

const NAMES = Array.from({ length: 20 }, (_, count) => `${count}`);
const STEPS = "insert on taskledger.task_steps";
const PROGRESS = "update of progress_at on taskledger.tasks for each row";

// Each keeps its task's row locked nearly all the time, for longer than a lease.
const BUSY = {
  "one step after another": [
    STEPS,
    async (ctx) => {
      for (const name of NAMES) await ctx.step(name, () => name);
    },
  ],
  "one transaction after another": [
    STEPS,
    async (ctx) => {
      for (const name of NAMES) await ctx.transaction(name, () => name);
    },
  ],
  "transactions side by side": [
    STEPS,
    async (ctx) => {
      await Promise.all(NAMES.map((name) => ctx.transaction(name, () => name)));
    },
  ],
  "children that finish beside a step": [
    PROGRESS,
    async (ctx) => {
      const items = NAMES.map(() => ({}));
      await Promise.all([
        ctx.map("children", "child", items, { concurrency: 1 }),
        ctx.step("long", () => delay(4500)),
      ]);
    },
  ],
};

/** Makes each such write take 230 ms. Returns a function that lists the leases that ran out. */
async function slowDown(sql, write) {
  await sql.unsafe(`
    create function slow() returns trigger language plpgsql
    as 'begin perform pg_sleep(0.23); return null; end';
    create trigger slow after ${write} execute function slow();
    create table lapsed as select id from taskledger.tasks limit 0;
    create function note() returns trigger language plpgsql
    as 'begin insert into public.lapsed values (old.id); return null; end';
    create trigger note after update on taskledger.tasks
    for each row when (old.lease_until < clock_timestamp()) execute function note()`);
  return async () => (await sql`select distinct id from lapsed`).map(({ id }) => id);
}

describeOnPostgres("on a slow disk", () => {
  test.each(Object.keys(BUSY))("a busy task keeps its lease: %s", async (kind) => {
    const [write, busy] = BUSY[kind];
    const { url, sql } = await freshDatabase();
    const ledger = await startHandlers({ busy, child() {} }, { databaseUrl: url, lease: "3s" });
    const lapsed = await slowDown(sql, write);
    expect(await ledger.run("busy")).toMatchObject({ status: "completed", attempt: 1 });
    expect(await lapsed()).toEqual([]);
  });

  test("tasks whose rows one batch after another locks all keep their leases", async () => {
    const [write, busy] = BUSY["one step after another"];
    const { url, sql } = await freshDatabase();
    const ledger = await startHandlers({ busy }, { databaseUrl: url, lease: "3s" });
    const lapsed = await slowDown(sql, write);
    for (const task of await Promise.all(NAMES.map(() => ledger.run("busy"))))
      expect(task).toMatchObject({ status: "completed", attempt: 1 });
    expect(await lapsed()).toEqual([]);
  });

  test("many steps that their undos would wait for all keep their leases", async () => {
    const { url, sql } = await freshDatabase();
    const charge = (ctx) => ctx.step("charge", () => delay(6000), { undo() {} });
    const ledger = await startHandlers({ charge }, { databaseUrl: url, lease: "3s" });
    const lapsed = await slowDown(sql, "update on taskledger.live_attempts");
    await sql`create function note_step() returns trigger language plpgsql
      as 'begin insert into public.lapsed values (old.task_id); return null; end'`;
    await sql`create trigger note after update on taskledger.live_attempts
      for each row when (old.alive_until < clock_timestamp()) execute function note_step()`;
    for (const task of await Promise.all(NAMES.map(() => ledger.run("charge"))))
      expect(task).toMatchObject({ status: "completed", attempt: 1 });
    expect(await lapsed()).toEqual([]);
  });

  test("a task that many send messages to keeps its lease", async () => {
    const { url, sql } = await freshDatabase();
    const release = gate();
    const ledger = await startHandlers(
      { chat: { messages: z.string(), handler: () => release } },
      { databaseUrl: url, lease: "6s" },
    );
    const lapsed = await slowDown(sql, "insert on taskledger.task_messages");
    const id = await ledger.submit("chat");
    await expect.poll(() => sql`select from taskledger.tasks where attempt = 1`).toHaveLength(1);
    let left = 30;
    async function send() {
      while (left-- > 0)
        await ledger.send(id, "hello").catch(({ kind }) => expect(kind).toBe("unavailable"));
    }
    await Promise.all(NAMES.slice(0, 8).map(send));
    release.open("done");
    expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 1 });
    expect(await lapsed()).toEqual([]);
  });

  test("rows that a long transaction has locked cost a busy task nothing", async () => {
    const { url, sql } = await freshDatabase();
    const release = gate();
    async function busy(ctx) {
      const names = Array.from({ length: 55 }, (_, count) => `${count}`);
      await Promise.all(names.map((name) => ctx.transaction(name, () => name)));
    }
    const ledger = await startHandlers(
      { busy, idle: () => release },
      { databaseUrl: url, lease: "12s" },
    );
    const lapsed = await slowDown(sql, STEPS);
    await Promise.all([ledger.submit("idle"), ledger.submit("idle")]);
    await expect.poll(() => sql`select from taskledger.tasks where attempt = 1`).toHaveLength(2);
    await sql.begin(async (tx) => {
      await tx`select from taskledger.tasks for update`;
      expect(await ledger.run("busy")).toMatchObject({ status: "completed", attempt: 1 });
      expect(await lapsed()).toEqual([]);
    });
    release.open("done");
  });

  test("a renewal that waits for a locked row holds up no other, and shortens none", async () => {
    const { url, sql } = await freshDatabase();
    const release = gate();
    const ledger = await startHandlers({ job: () => release }, { databaseUrl: url, lease: "6s" });
    const lapsed = await slowDown(sql, STEPS);
    await sql`create trigger shortened after update on taskledger.tasks
      for each row when (new.lease_until < old.lease_until) execute function note()`;
    const ids = await Promise.all([ledger.submit("job"), ledger.submit("job")]);
    await expect.poll(() => sql`select from taskledger.tasks where attempt = 1`).toHaveLength(2);

    const locks = await Promise.all(ids.map(() => sql.reserve()));
    for (const [place, lock] of locks.entries()) {
      await lock`begin`;
      await lock`select from taskledger.tasks where id = ${ids[place]} for update`;
    }
    const blockers = () => sql`select unnest(pg_blocking_pids(pid)) as pid from pg_stat_activity
      where datname = current_database()`;
    await expect.poll(blockers).toHaveLength(1);
    const [{ pid }] = await blockers();
    const [{ isFirst }] = await locks[0]`select pg_backend_pid() = ${pid} as "isFirst"`;
    const [awaited, other] = isFirst ? locks : locks.toReversed();

    await sql`create table earlier as select id, lease_until from taskledger.tasks`;
    const renewed = () => sql`select from taskledger.tasks t join earlier using (id)
      where t.lease_until > earlier.lease_until`;
    await other`commit`;
    await expect.poll(renewed).toHaveLength(1);
    await awaited`commit`;
    await expect.poll(renewed).toHaveLength(2);
    for (const lock of locks) lock.release();

    release.open("done");
    for (const id of ids)
      expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 1 });
    expect(await lapsed()).toEqual([]);
  });
});
