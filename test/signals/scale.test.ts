import postgres from "postgres";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";

// `KEYS=1000000 npx vitest run test/signals/scale` gives the figures in docs/performance.md.
const KEYS = Number(process.env.KEYS ?? 50_000);
const TURNS = 30;

describeOnPostgres(`among ${KEYS} kept keys`, () => {
  test("a wait reads only a few rows, and does not queue behind keys that nobody waits for", async () => {
    const { url, sql } = await freshDatabase();
    const pay = (ctx, { key }) => ctx.waitFor("paid", { key });
    const open = () => startHandlers({ pay }, { databaseUrl: url, seal: false });
    const backlog = async () => (await sql`select from taskledger.key_checks limit 1`).length;

    async function signalAndWait(ledger, label) {
      const times = [];
      for (let turn = 0; turn < TURNS; turn++) {
        const key = `${label} ${turn}`;
        const id = await ledger.submit("pay", { key });
        await expect
          .poll(async () => (await ledger.get(id)).statusMessage, { interval: 5 })
          .toContain(key);
        const start = performance.now();
        await ledger.signalKey(key, key);
        expect(await ledger.text(id)).toBe(key);
        times.push(performance.now() - start);
      }
      const median = times.sort((a, b) => a - b)[TURNS / 2];
      if (process.env.KEYS) console.log(`${label}: ${median.toFixed(1)} ms from signal to result`);
    }

    /** A backend hands its counts in as it exits. */
    async function rowsRead(ledger) {
      await ledger.close();
      await expect
        .poll(
          () => sql`select from pg_stat_activity
          where datname = current_database() and application_name = 'taskledger'`,
        )
        .toHaveLength(0);
      const [{ rows }] = await sql`select seq_tup_read + idx_tup_fetch as rows
        from pg_stat_user_tables where relname = 'signal_keys'`;
      return Number(rows);
    }

    const first = await open();
    await signalAndWait(first, "no keys");
    const sender = postgres(url, { max: 1, connection: { application_name: "taskledger" } });
    await sender`select count(taskledger.signal_key('kept ' || md5(n::text), '1'))
      from generate_series(1, ${KEYS}::int) as n`;
    await sender.end();
    const id = await first.submit("pay", { key: "first" });
    await first.signalKey("first");
    await first.wait(id);
    expect(await backlog()).toBe(1);
    await signalAndWait(first, "keys just sent");
    await expect.poll(backlog, { timeout: 300_000, interval: 200 }).toBe(0);
    const before = await rowsRead(first);

    const second = await open();
    await signalAndWait(second, "keys kept");
    expect((await rowsRead(second)) - before).toBeLessThan(TURNS * 10);
  }, 600_000);
});
