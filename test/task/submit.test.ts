import { drizzle } from "drizzle-orm/postgres-js";
import postgres from "postgres";
import { defineTask, z } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startLedger } from "../support/ledger.js";

const double = defineTask({
  name: "double",
  input: z.object({ n: z.number() }),
  handler: ({ n }) => n * 2,
});

describeOnPostgres("submitting from the library", () => {
  const clients = {
    "postgres.js": (sql, work) => sql.begin(work),
    Drizzle: (sql, work) => drizzle(sql).transaction(work),
    "a client with query()": (sql, work) =>
      sql.begin((tx) =>
        work({ query: async (text, params) => ({ rows: await tx.unsafe(text, params) }) }),
      ),
  };

  test.each(Object.keys(clients))(
    "a task made in a transaction of %s exists only if that commits",
    async (name) => {
      const { url } = await freshDatabase();
      const ledger = await startLedger({ databaseUrl: url, tools: [double] });
      const sql = postgres(url);
      onTestFinished(() => sql.end());
      const inTransaction = (work) => clients[name](sql, work);

      const rolledBack = inTransaction(async (transaction) => {
        await ledger.submit("double", { n: 1 }, { transaction });
        throw new Error("changed my mind");
      });
      await expect(rolledBack).rejects.toThrow("changed my mind");
      const id = await inTransaction(async (transaction) => {
        const made = await ledger.submit("double", { n: 21 }, { transaction, idempotencyKey: "k" });
        expect(await ledger.get(made)).toBeUndefined();
        return made;
      });

      expect((await ledger.wait(id)).result.content[0].text).toBe("42");
      expect((await ledger.list()).tasks).toMatchObject([{ id }]);
      const clash = inTransaction((transaction) =>
        ledger.submit("double", { n: 987654 }, { transaction, idempotencyKey: "k" }),
      );
      await expect(clash).rejects.toMatchObject({
        kind: "conflict",
        message: expect.not.stringContaining("987654"),
      });
    },
  );

  test("bad arguments queue nothing where the tool is known, and fail the task where it is not", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, tools: [double] });
    await expect(ledger.submit("double", { n: "two" })).rejects.toThrow(
      /Invalid arguments for double: n/,
    );
    await expect(ledger.submit("double", { n: 1 }, { prority: 1 })).rejects.toThrow(/prority/);
    expect((await ledger.list()).tasks).toEqual([]);

    const [{ id }] = await sql`select taskledger.submit('double', '{"n": "two"}') as id`;
    expect(await ledger.wait(id)).toMatchObject({
      status: "failed",
      attempt: 1,
      error: { code: -32602, message: expect.stringContaining("n: Invalid input") },
    });
  });

  test("a task with a start time does not start before it", async () => {
    const ledger = await startLedger({ tools: [double] });
    const runAt = new Date(Date.now() + 700);
    const id = await ledger.submit("double", { n: 1 }, { runAt });
    await ledger.wait(id);
    const started = (await ledger.history(id)).find(({ event }) => event === "started");
    expect(started.at.getTime()).toBeGreaterThanOrEqual(runAt.getTime());
  });
});
