import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import postgres from "postgres";
import { expect, inject, onTestFinished, test } from "vitest";
import { eraseOwner } from "../../dist/audit/erase-owner.js";
import { proveTask } from "../../dist/audit/prove.js";
import { describeOnPostgres, psql } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { CLI, ROOT } from "../support/spawn.js";
import { auditedDatabase, auditOf } from "./fixture.js";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const COMMANDS = read("docs/audit.md").match(/^npx taskledger .*/gm);

/** The role that runs each of the manual's commands, and what it prints. */
const OUTCOMES = [
  ["auditor", /^$/],
  ["auditor", /^Verified 12 sealed .*\n.* covers 12 .*\nKeep for the next audit: taskledger-1:13:/],
  ["auditor", /^$/],
  ["nobody", /^Verified 3 events of task .*, with its arguments and result/],
  ["owner", /^Removed 1 tasks/],
  ["owner", /^Removed 3 tasks/],
  ["owner", /^Removed 0 events/],
];

async function withThreeRoles() {
  const suffix = randomBytes(4).toString("hex");
  const roles = ["owner", "app", "auditor"];
  const names = roles.map((role) => `${role}_${suffix}`);
  // Registered first, so that it runs after the database is dropped.
  onTestFinished(async () => {
    const admin = postgres(inject("postgres").url);
    await admin.unsafe(`drop role ${names.join()}`).finally(() => admin.end());
  });
  const audit = await auditedDatabase();
  psql(audit.url, read("sql/roles.sql"), ...roles.map((role) => `--set=${role}=${role}_${suffix}`));
  for (const name of names) await audit.sql.unsafe(`alter role ${name} password '${suffix}'`);
  const as = (role) =>
    Object.assign(new URL(audit.url), { username: `${role}_${suffix}`, password: suffix }).href;
  return { ...audit, as };
}

describeOnPostgres("the manual of the audit trail", () => {
  test("has commands that work with three roles, each of which can do only its part", async () => {
    const { as, sql, finish } = await withThreeRoles();
    const [app, auditor] = [
      await auditOf({ databaseUrl: as("app") }),
      await auditOf({ databaseUrl: as("auditor") }),
    ];
    const [task] = await finish(4);
    await expect(proveTask(auditor.db, task)).rejects.toThrow("not sealed yet");
    const kept = await app.checkpoint();
    for (const { db } of [app, auditor]) {
      await expect(eraseOwner(db, "ann", "cli")).rejects.toThrow("may not do this");
      await expect(db.query("update taskledger.seals set salts = ''")).rejects.toThrow("may not");
    }

    const cwd = tempFolder();
    expect(COMMANDS).toHaveLength(OUTCOMES.length);
    for (const [n, [role, output]] of OUTCOMES.entries()) {
      const command = COMMANDS[n].replace("npx taskledger", '"$node" "$cli"');
      const env = { DATABASE_URL: as(role), task, node: process.execPath, cli: CLI };
      const { stdout } = await promisify(execFile)("/bin/sh", ["-c", command], {
        cwd,
        env: { PATH: process.env.PATH, ...env },
      });
      expect(stdout, COMMANDS[n]).toMatch(output);
    }
    expect(await auditor.verify(kept)).toMatchObject({ problems: [], erased: 12 });
    await expect(sql`select taskledger.prune(now() + '1 minute')`).rejects.toThrow("in the future");
  });
});
