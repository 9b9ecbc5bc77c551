import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "./support/cluster.js";
import { describeOnPostgres, freshDatabase } from "./support/database.js";
import { tempFolder } from "./support/files.js";
import { spawnProgram } from "./support/processes.js";
import { CLI, ROOT } from "./support/spawn.js";

const KIT = join(ROOT, "node_modules/.bin/drizzle-kit");

const start = (cwd, args, env = {}) => spawnProgram(args, { cwd, env });

async function run(cwd, args, env = {}) {
  const handle = start(cwd, args, env);
  return { code: await handle.exited, said: handle.stdout + handle.stderr };
}

/** The project with a copy of its migrations, so that no command can change the real ones. */
function checkout(files = {}) {
  const cwd = tempFolder(files);
  cpSync(join(ROOT, "migrations"), join(cwd, "migrations"), { recursive: true });
  for (const name of ["drizzle.config.ts", "src", "node_modules"])
    symlinkSync(join(ROOT, name), join(cwd, name));
  return cwd;
}

const filesIn = (folder) => readdirSync(join(folder, "migrations"), { recursive: true }).sort();

/** Starts Studio, and gives the function with which its page runs a query. */
async function studio(cwd) {
  const port = await freePort();
  const handle = start(cwd, [KIT, "studio", `--port=${port}`]);
  await handle.printed(/up and running/);
  const query = async (sql) => {
    const response = await fetch(`http://127.0.0.1:${port}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ type: "proxy", data: { sql, mode: "object", method: "all" } }),
    });
    return response.json();
  };
  return { handle, query };
}

/** Every table, view, index, column and trigger of the ledger, and its tasks. */
const stateOf = (sql) => sql`
  select c.oid::text || c.relname || c.relnatts as line from pg_class c
  where relnamespace = 'taskledger'::regnamespace
  union all select tgname from pg_trigger where not tgisinternal
  union all select nspname from pg_namespace
  union all select id::text from taskledger.tasks order by 1`;

async function ledgerWithTask() {
  const { url, sql } = await freshDatabase();
  await sql`insert into taskledger.tasks (tool) values ('ship')`;
  return { url, sql, before: await stateOf(sql) };
}

test("generate and check need no flags, and find the migrations up to date", async () => {
  const cwd = checkout();
  const [generate, check] = await Promise.all([
    run(cwd, [KIT, "generate"]),
    run(cwd, [KIT, "check"]),
  ]);
  expect(generate.said).toContain("No schema changes");
  expect(check).toEqual({ code: 0, said: expect.stringContaining("Everything's fine") });
  expect(filesIn(cwd)).toEqual(filesIn(ROOT));
  expect(existsSync(join(cwd, ".taskledger"))).toBe(false);
});

test("studio and a server take turns in the embedded folder, and see the same rows", async () => {
  const cwd = checkout({ ".env": "TASKLEDGER_DATA_DIR=ledger", "tools/.keep": "" });
  const { handle, query } = await studio(cwd);
  await query(
    "insert into taskledger.api_keys (id, hash, owner) values ('0000000a', 'hash', 'ann')",
  );
  expect(await query("select owner from taskledger.api_keys")).toEqual([{ owner: "ann" }]);
  const refused = { code: 1, said: expect.stringContaining("Another process is using") };
  expect(await run(cwd, [CLI, "key", "list"])).toEqual(refused);
  await handle.kill("SIGINT");

  expect((await run(cwd, [CLI, "key", "list"])).said).toContain("ann");
  await start(cwd, [CLI, "serve", join(ROOT, "examples/tools"), "--port=0"]).printed(/listening/);
  expect(await run(cwd, [KIT, "studio", `--port=${await freePort()}`])).toEqual(refused);
});

describeOnPostgres("on Postgres", () => {
  test("studio shows the tasks of the DATABASE_URL in .env", async () => {
    const { url } = await ledgerWithTask();
    const cwd = checkout({ ".env": `DATABASE_URL=${url}` });
    const { query } = await studio(cwd);
    expect(await query("select tool from taskledger.tasks")).toEqual([{ tool: "ship" }]);
    expect(existsSync(join(cwd, ".taskledger"))).toBe(false);
  });

  test("the commands that could change a ledger or a migration name the right one", async () => {
    const { url, sql, before } = await ledgerWithTask();
    const cwd = checkout();
    const advice = {
      migrate: "Run `taskledger migrate`",
      "push --force --config=drizzle.config.ts": "Run `npm run migration",
      "--config drizzle.config.ts push": "Only these commands work here",
      drop: "npm run migration",
      pull: "sql/schema.sql",
      up: "npm run migration",
    };
    await Promise.all(
      Object.entries(advice).map(async ([line, words]) => {
        const outcome = await run(cwd, [KIT, ...line.split(" ")], { DATABASE_URL: url });
        expect(outcome, line).toEqual({ code: 1, said: expect.stringContaining(words) });
      }),
    );
    expect(await stateOf(sql)).toEqual(before);
    expect(filesIn(cwd)).toEqual(filesIn(ROOT));
  });

  test("an application's push leaves the ledger in its database alone", async () => {
    const { url, sql, before } = await ledgerWithTask();
    const config = { dialect: "postgresql", schema: "schema.ts", dbCredentials: { url } };
    const cwd = tempFolder({
      "drizzle.config.json": JSON.stringify(config),
      "schema.ts": `
        import { pgTable, uuid } from "drizzle-orm/pg-core";
        import { tasks } from "taskledger/schema";
        export const orders = pgTable("orders", {
          taskId: uuid("task_id").references(() => tasks.id, { onDelete: "set null" }),
        });`,
    });
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(ROOT, join(cwd, "node_modules/taskledger"));
    symlinkSync(join(ROOT, "node_modules/drizzle-orm"), join(cwd, "node_modules/drizzle-orm"));

    expect((await run(cwd, [KIT, "push", "--force"])).said).toContain("Changes applied");
    expect(await stateOf(sql)).toEqual(before);
    await expect(sql`insert into orders values (gen_random_uuid())`).rejects.toThrow("foreign key");
  });
});
