import {
  eq,
  getTableColumns,
  getTableName,
  getViewName,
  getViewSelectedFields,
  sql,
} from "drizzle-orm";
import { expect, onTestFinished, test } from "vitest";
import { build, openDatabase } from "../../dist/db/database.js";
import * as tables from "../../dist/db/schema/index.js";
import * as views from "../../dist/db/schema/views.js";
import { anyOf, compile } from "../../dist/db/statement.js";
import { createLog } from "../../dist/log.js";
import { parseSettings } from "../../dist/settings.js";
import { BACKENDS, freshStorage } from "../support/database.js";

const { apiKeys, tasks, workers } = tables;

async function open(backend) {
  const db = await openDatabase(parseSettings(await freshStorage(backend)), createLog("silent"));
  onTestFinished(() => db.close());
  return db;
}

test.each([
  ["a renamed column", "message", build.select({ message: tasks.statusMessage }).from(tasks)],
  ["an expression with no alias", "one", build.select({ one: sql`1` }).from(tasks)],
  ["another alias", "one", build.select({ one: sql`1`.as("two") }).from(tasks)],
  ["a whole join", "tasks", build.select().from(tasks).innerJoin(workers, sql`true`)],
  ["a renamed returning", "key", build.delete(apiKeys).returning({ key: apiKeys.id })],
])("%s is refused, since the rows would lack its key", (_, key, statement) => {
  expect(() => compile(statement)).toThrow(`The rows would have no key "${key}"`);
});

test.each(BACKENDS)(
  "on %s, one statement takes lists of any length and content",
  async (backend) => {
    const db = await open(backend);
    const owners = ['a"b', "c\\d", "e,{f}", "NULL"];
    const keys = owners.map((owner, n) => ({ id: `${n}`, hash: `${n}`, owner, scopes: owners }));
    await db.run(build.insert(apiKeys).values(keys));
    const { id, owner, scopes, createdAt } = apiKeys;
    const owned = build
      .select({ owner, scopes, createdAt })
      .from(apiKeys)
      .where(anyOf(owner, sql.placeholder("list")))
      .orderBy(id);
    for (const list of [owners, owners.slice(3), []]) {
      expect(await db.run(owned, { values: { list } })).toEqual(
        list.map((each) => ({ owner: each, scopes: owners, createdAt: expect.any(Date) })),
      );
    }
    expect(await db.run(build.delete(apiKeys).where(eq(id, "0")).returning({ id }))).toEqual([
      { id: "0" },
    ]);
  },
);

test("each declared column has the database's type, and a mode that needs no mapping", async () => {
  const db = await open();
  const rows = await db.query(`
    select relname || '.' || attname || ' ' || format_type(atttypid, null) as line
    from pg_attribute join pg_class c on c.oid = attrelid
    where relnamespace = 'taskledger'::regnamespace`);
  const columns = [
    ...Object.values(tables).map((table) => [getTableName(table), getTableColumns(table)]),
    ...Object.values(views).map((view) => [getViewName(view), getViewSelectedFields(view)]),
  ].flatMap(([relation, fields]) => Object.values(fields).map((column) => ({ relation, column })));

  const actual = new Set(rows.map(({ line }) => line));
  const declared = columns.map(
    ({ relation, column }) => `${relation}.${column.name} ${column.getSQLType()}`,
  );
  expect(declared.filter((line) => !actual.has(line))).toEqual([]);

  // Drizzle's own drivers convert the other modes, such as a timestamp as a string. Ours do not.
  const unmapped =
    /^Pg(Text|UUID|Integer|BigInt53|DoublePrecision|Boolean|Timestamp|Interval|Array|CustomColumn)$/;
  const modes = columns.map(({ column }) => column.columnType);
  expect(modes.filter((mode) => !unmapped.test(mode))).toEqual([]);
});
