import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import postgres from "postgres";
import { defineTask } from "taskledger";
import { expect, inject, onTestFinished, test } from "vitest";
import { CLIENTS } from "../support/clients.js";
import { describeOnPostgres, freshDatabase, psql } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { cli } from "../support/processes.js";
import { ROOT } from "../support/spawn.js";
import { TOOLS } from "../support/tools.js";

const ROLES = readFileSync(join(ROOT, "sql/roles.sql"), "utf8");

describeOnPostgres("the audit trail", () => {
  test("records a raw UPDATE and DELETE, and keeps a final task final", async () => {
    const { url, sql } = await freshDatabase();
    const [{ id, user }] =
      await sql`select taskledger.submit('report') as id, session_user as user`;
    psql(
      url,
      "update taskledger.tasks set owner = 'ann'; update taskledger.tasks set status = 'completed', result = '1'",
    );
    for (const change of [
      "status = 'working'",
      "status = 'failed'",
      "result = '2'",
      "finished_at = null",
    ])
      expect(() => psql(url, `update taskledger.tasks set ${change}`)).toThrow("which is final");
    psql(url, "update taskledger.tasks set status_message = 'Reworded', progress_at = now()");
    psql(url, "delete from taskledger.tasks");

    const by = { actor: "sql", db_user: user };
    expect(await sql`select * from taskledger.history(${id})`).toMatchObject([
      { event: "created", ...by },
      { event: "edited", detail: { owner: { from: "local", to: "ann" } }, ...by },
      { event: "completed", ...by },
      { event: "updated", message: "Reworded", ...by },
      { event: "removed", ...by },
    ]);
    for (const statement of [
      "update taskledger.task_events set actor = 'x'",
      "delete from taskledger.task_events",
      "truncate taskledger.task_events",
    ])
      expect(() => psql(url, statement)).toThrow("append-only");
    expect(() => psql(url, "truncate taskledger.tasks cascade")).toThrow("refused");
  });

  test("is pruned in batches that record themselves, sparing unfinished tasks", async () => {
    const { url, sql } = await freshDatabase();
    await sql`insert into taskledger.tasks (tool) select 'old' from generate_series(1, 6000)`;
    await sql`update taskledger.tasks set status = 'cancelled'`;
    await sql`select taskledger.submit('live')`;
    const prune = async (before) =>
      (await cli(["prune", "--before", before], { env: { DATABASE_URL: url } })).stdout;
    expect(await prune("1h")).toContain("Removed 0 events");
    expect(await prune("0s")).toContain("Removed 12000 events");
    expect(await sql`select * from taskledger.task_events order by id`).toMatchObject([
      { event: "created", tool: "live" },
      { event: "pruned", actor: "cli", detail: { removed: 10_000 } },
      { event: "pruned", actor: "cli", detail: { removed: 2000 } },
    ]);

    // It keeps up the sealing that it holds off, and starts none.
    const sealed = async () => (await sql`select max(last_event) from taskledger.seals`)[0].max;
    expect(await sealed()).toBeNull();
    await cli(["audit", "checkpoint"], { env: { DATABASE_URL: url } });
    await sql`select taskledger.cancel(taskledger.submit('later'))`;
    await prune("0s");
    expect(await sealed()).toBe((await sql`select max(id) from taskledger.task_events`)[0].max);
  });

  test("cannot be forged, erased or switched off by the application, which still runs", async () => {
    const suffix = randomBytes(4).toString("hex");
    const [owner, app, auditor] = ["owner", "app", "auditor"].map((role) => `${role}_${suffix}`);
    // Registered first, so that it runs after the database is dropped.
    onTestFinished(async () => {
      const admin = postgres(inject("postgres").url);
      await admin.unsafe(`drop role ${owner}, ${app}, ${auditor}`).finally(() => admin.end());
    });
    const { url, sql } = await freshDatabase();
    const grant = () =>
      psql(url, ROLES, "-v", `owner=${owner}`, "-v", `app=${app}`, "-v", `auditor=${auditor}`);
    grant();
    for (const role of [owner, app, auditor])
      await sql.unsafe(`alter role ${role} password '${suffix}'`);
    const as = (username) => Object.assign(new URL(url), { username, password: suffix }).href;

    await sql.unsafe(`create table notes (n integer); grant insert on notes to ${app}`);
    const family = defineTask({
      name: "family",
      limits: [{ rate: 100, by: "owner" }],
      async handler(_, ctx) {
        await ctx.map("all", "echo", [{}, {}]);
        await ctx.transaction("save", (tx) => tx.execute("insert into notes values (1)"));
      },
    });
    const ledger = await startLedger({ databaseUrl: as(app), tools: [...TOOLS, family] });
    expect((await ledger.wait(await ledger.submit("family"))).status).toBe("completed");
    const onQuestion = () => ({ action: "accept", content: { colour: "teal" } });
    const client = await CLIENTS["2025-11-25"](ledger.url, { onQuestion });
    const id = await client.start("ask");
    expect((await client.result(id)).content[0].text).toBe("teal");
    expect(
      psql(as(auditor), `select distinct db_user from taskledger.history('${id}')`, "-At"),
    ).toBe(`${app}\n`);

    for (const statement of [
      "insert into taskledger.task_events (event, actor) values ('completed', 'ann')",
      "update taskledger.task_events set actor = 'ann'",
      "set taskledger.pruning = on; delete from taskledger.task_events",
      "truncate taskledger.task_events",
      "select taskledger.prune(now())",
      "alter table taskledger.tasks disable trigger all",
      "drop trigger record_changes on taskledger.tasks",
      "set session_replication_role = replica",
      "create or replace function taskledger._actor() returns text language sql return 'ann'",
      "create temp table t (id uuid); create trigger t after insert on t execute function taskledger._record_creation()",
      "insert into taskledger.api_keys (id, hash, owner) values ('a', 'b', 'c')",
    ]) {
      for (const role of [app, auditor])
        expect(() => psql(as(role), statement), statement).toThrow(
          /permission denied|must be owner/,
        );
    }
    for (const statement of [
      "select taskledger.submit('echo')",
      "select * from taskledger.api_keys",
      "select * from taskledger.callback_secret",
      "select taskledger._callback_secret()",
    ])
      expect(() => psql(as(auditor), statement)).toThrow("permission denied");
    expect(
      (await cli(["prune", "--before", "0s"], { env: { DATABASE_URL: as(owner) } })).stdout,
    ).toMatch(/Removed [1-9]/);

    expect(await cli(["key", "create", "ann"], { env: { DATABASE_URL: as(app) } })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^taskledger: The database role may not do this.*\n$/),
    });
    await sql.unsafe(`alter role ${app} createrole`);
    expect(grant).toThrow("has the rights of the owner");
    await sql.unsafe(`alter role ${app} nocreaterole; grant ${owner} to ${app}`);
    expect(grant).toThrow("has the rights of the owner");
  });
});
