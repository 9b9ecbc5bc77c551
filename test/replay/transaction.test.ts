import { sql as statement } from "drizzle-orm";
import { integer, pgTable, text } from "drizzle-orm/pg-core";
import { json } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate, startLedger } from "../support/ledger.js";
import { work } from "../support/processes.js";
import { startProxy } from "../support/proxy.js";

const notes = pgTable("notes", { n: integer("n").primaryKey(), note: text("note") });
const CREATE = "create table notes (n integer primary key, note text)";

describe.each(BACKENDS)("transactions on %s", (backend) => {
  test("its writes happen once, a throw rolls them back, and a wait inside is refused", async () => {
    const insert = (tx, n) => tx.insert(notes).values({ n, note: "hunter2" });
    const ledger = await startHandlers(
      {
        async job(ctx) {
          await ctx.transaction("create", (tx) => tx.execute(statement.raw(CREATE)).then(() => {}));
          const saved = await ctx.transaction("save", (tx) =>
            insert(tx, 1).returning({ n: notes.n }),
          );
          const [thrown, double] = await Promise.all([
            ctx.transaction("throws", (tx) => insert(tx, 2).then(() => fail("No"))).catch(String),
            ctx.transaction("double", (tx) => insert(tx, 1)).catch((e) => `${e.code} ${e.message}`),
            ctx.transaction("beside", (tx) => insert(tx, 3)),
          ]);
          await ctx.sleep("replay", 1);
          const rows = await ctx.transaction("read", (tx) =>
            tx.select().from(notes).orderBy(notes.n),
          );
          return json({ saved, thrown, double, rows: rows.map(({ n }) => n) });
        },
        waits: (ctx) => ctx.transaction("outer", () => ctx.sleep("inner", 1)),
        stuck: (ctx) => ctx.transaction("stuck", hang, { timeoutMs: 50 }).catch(({ name }) => name),
      },
      { backend },
    );
    expect(JSON.parse(await ledger.text(await ledger.submit("job")))).toEqual({
      saved: [{ n: 1 }],
      thrown: "Error: No",
      double: '23505 duplicate key value violates unique constraint "notes_pkey"',
      rows: [1, 3],
    });
    expect(await ledger.run("waits")).toMatchObject({
      attempt: 1,
      statusMessage: expect.stringContaining('"inner" is called inside the transaction "outer"'),
    });
    expect(await ledger.text(await ledger.submit("stuck"))).toBe("TimeoutError");
  });
});

describeOnPostgres("transactions", () => {
  test("slow ones starve neither claims nor renewals", async () => {
    const release = gate();
    const ledger = await startHandlers(
      {
        slow: (ctx) => ctx.transaction("slow", () => release),
        quick: (ctx) => ctx.sleep("s", 2500),
      },
      { poolSize: 2, concurrency: 30, lease: "2s" },
    );
    const ids = await Promise.all(Array.from({ length: 20 }, () => ledger.submit("slow")));
    expect((await ledger.run("quick")).status).toBe("completed");
    release.open("done");
    for (const id of ids)
      expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 1 });
  });

  test("a worker that was frozen inside one commits nothing, and holds nothing up", async () => {
    const { url, sql } = await freshDatabase();
    await sql.unsafe(CREATE);
    const tools = tempFolder({
      "save.mjs": `
        import { sql } from "drizzle-orm";
        import { defineTask } from "taskledger";
        export default defineTask({ name: "save", handler: (_, ctx) => ctx.transaction("save", async (tx) => {
          await tx.execute(sql\`insert into notes values (1, \${"attempt " + ctx.attempt})\`);
          if (ctx.attempt === 1) process.kill(process.pid, "SIGSTOP");
        }) });`,
    });
    const frozen = await work(tools, { DATABASE_URL: url }, "--lease", "2s");
    const ledger = await startLedger({ databaseUrl: url, tools, worker: false });
    const id = await ledger.submit("save");
    await expect
      .poll(() => sql`select from pg_locks where relation = 'notes'::regclass`)
      .not.toHaveLength(0);
    await ledger.startWorker();
    expect(await ledger.wait(id)).toMatchObject({ status: "completed", attempt: 2 });
    frozen.child.kill("SIGCONT");
    await expect.poll(() => frozen.stderr).toContain("attempt dropped");
    expect(await sql`select note from notes`).toEqual([{ note: "attempt 2" }]);
  });

  test("one whose task is cancelled just before its commit is rolled back", async () => {
    const { url, sql } = await freshDatabase();
    await sql.unsafe(CREATE);
    const ended = gate();
    const save =
      (ctx) =>
      async (tx, { signal }) => {
        signal.addEventListener("abort", ended.open);
        await tx.insert(notes).values({ n: 1 });
        // With no notification, so that only the fence can stop it.
        await sql`update taskledger.tasks set status = 'cancelled' where id = ${ctx.taskId}`;
      };
    const handlers = { job: (ctx) => ctx.transaction("save", save(ctx)) };
    await (await startHandlers(handlers, { databaseUrl: url })).submit("job");
    await ended;
    expect(await sql`select from notes`).toHaveLength(0);
  });

  test("one that loses its connection runs again, unless it does so every time", async () => {
    const runs = { once: 0, always: 0 };
    const cutting = (name, times) => (ctx) =>
      ctx
        .transaction("save", async (tx) => {
          if (++runs[name] <= times)
            await tx.execute("select pg_terminate_backend(pg_backend_pid())");
          return "saved";
        })
        .catch(({ message }) => message);
    const ledger = await startHandlers({ once: cutting("once", 1), always: cutting("always", 99) });
    expect(await ledger.text(await ledger.submit("once"))).toBe("saved");
    expect(await ledger.text(await ledger.submit("always"))).toContain(
      "lost its connection 10 times",
    );
    expect(runs).toEqual({ once: 2, always: 10 });
  });

  test("one outlasts connections that keep breaking for over a second", async () => {
    let until = 0;
    const ledger = await startHandlers({
      job: (ctx) =>
        ctx
          .transaction("save", async (tx) => {
            until ||= Date.now() + 1500;
            if (Date.now() < until)
              await tx.execute("select pg_terminate_backend(pg_backend_pid())");
            return "saved";
          })
          .catch(({ message }) => message),
    });
    expect(await ledger.text(await ledger.submit("job"))).toBe("saved");
  });

  test("one whose commit gets no reply is not run again", async () => {
    const { url, sql } = await freshDatabase();
    await sql.unsafe(CREATE);
    const proxy = await startProxy(url);
    let runs = 0;
    async function save(tx) {
      await tx.insert(notes).values({ n: ++runs });
      if (runs === 1) proxy.loseReplyTo("commit\0");
      return "saved";
    }
    const handlers = { job: (ctx) => ctx.transaction("save", save) };
    const ledger = await startHandlers(handlers, { databaseUrl: proxy.url, seal: false });
    expect(await ledger.text(await ledger.submit("job"))).toBe("saved");
    expect([runs, proxy.lostReplies]).toEqual([1, 1]);
    await ledger.close();
    proxy.close();
  });
});
