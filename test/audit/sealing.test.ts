import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readSealLag } from "../../dist/audit/lag.js";
import { describeOnPostgres, freshDatabase, freshDataDir, psql } from "../support/database.js";
import { gate, startLedger } from "../support/ledger.js";
import { cli, work } from "../support/processes.js";
import { importRelease } from "../support/release.js";
import { ROOT } from "../support/spawn.js";
import { TOOLS } from "../support/tools.js";
import { auditedDatabase, auditOf, dumpOf } from "./fixture.js";

const CLEAN = { problems: [], unsealed: 0 };

test("the embedded database seals in the background, and verifies after a prune and an erasure", async () => {
  const dataDir = freshDataDir();
  const ledger = await startLedger({ dataDir, tools: TOOLS });
  for (const owner of ["ann", "bob"]) await ledger.wait(await ledger.submit("echo", {}, { owner }));
  await expect
    .poll(async () => (await fetch(`${ledger.url}/metrics`)).text(), { interval: 250 })
    .toContain("taskledger_unsealed_events 0\n");
  await ledger.close();

  const erased = await cli(["erase", "--owner", "ann", "--yes"], {
    env: { TASKLEDGER_DATA_DIR: dataDir },
  });
  expect(erased.stdout).toContain("Removed 1 tasks");
  const { db, verify, checkpoint } = await auditOf({ dataDir });
  expect(await verify()).toMatchObject({ problems: [], sealed: 6, erased: 3 });
  const kept = await checkpoint();
  await db.value("taskledger.prune(now(), 2)");
  expect(await verify(kept)).toMatchObject({ problems: [], pruned: 2 });
});

describeOnPostgres("sealing", () => {
  test("is done and logged by a worker, unless it is turned off", async () => {
    const { url, sql, finish, verify } = await auditedDatabase();
    const start = (env) => work(join(ROOT, "examples/tools"), { DATABASE_URL: url, ...env });
    await finish(1);
    const off = await start({ TASKLEDGER_SEAL: "false" });
    const on = await start();
    const logged = (worker) => worker.logs().find((line) => line.checkpoint)?.checkpoint;
    await expect.poll(() => logged(on)).toBeDefined();
    expect(await verify(logged(on))).toMatchObject({ ...CLEAN, covered: 3 });
    // It started first, so it would have logged first.
    expect(logged(off)).toBeUndefined();
    await expect(sql`delete from taskledger.seals`).rejects.toThrow("append-only");
  });

  test("lets a long transaction delay only its own events", async () => {
    const { db, sql, finish, checkpoint, verify } = await auditedDatabase();
    const [begun, end] = [[gate(), gate()], gate()];
    const open = (n, ending) =>
      sql.begin(async (tx) => {
        await tx`select taskledger.submit('late')`;
        begun[n].open();
        await end;
        await ending?.();
      });
    const ends = Promise.allSettled([open(0), open(1, () => Promise.reject(new Error("Undo")))]);
    await Promise.all(begun);
    await finish(2);
    expect(await readSealLag(db)).toMatchObject({ events: 6 });
    const during = await checkpoint();
    expect(await verify(during)).toMatchObject({ ...CLEAN, sealed: 6 });
    expect(await readSealLag(db)).toEqual({ events: 0, behindMs: 0 });

    end.open();
    await ends;
    expect(await verify(during)).toMatchObject({ problems: [], unsealed: 1 });
    expect(await readSealLag(db)).toSatisfy((lag) => lag.events === 1 && lag.behindMs > 0);
    const after = await checkpoint();
    expect(await checkpoint()).toBe(after);
    expect(await verify(during)).toMatchObject({ ...CLEAN, sealed: 7, covered: 6 });
    const [{ open: left }] = await sql`select open from taskledger.seals order by position desc`;
    expect(left).toEqual([[9, Number.MAX_SAFE_INTEGER]]);
  });

  test("raises no alarm when sealers, work, retention, prunes and erasures all run at once", async () => {
    const audit = await auditedDatabase();
    const { url, sql } = audit;
    const ledger = await startLedger({ databaseUrl: url, tools: TOOLS, retention: 0 });
    const kept = [];
    let working = true;
    const repeat = async (job) => {
      do await job();
      while (working);
    };
    const load = async () => {
      for (let round = 0; round < 12; round++) {
        const submit = (_, n) => ledger.submit("echo", {}, { ttlMs: n % 2 ? 60_000 : 1000 });
        await ledger.submit("hold");
        await ledger.wait((await Promise.all(Array.from({ length: 60 }, submit))).at(-1));
        const [erased] = await audit.finish(3);
        await sql`select taskledger._erase_tasks(array[${erased}::uuid])`;
        await sql`select taskledger.prune(now(), 70)`;
      }
      await expect
        .poll(() => sql`select from taskledger.task_events where event = 'expired'`)
        .not.toEqual([]);
    };
    await Promise.all([
      load().finally(() => {
        working = false;
      }),
      ...[1, 2, 3].map(() => repeat(async () => kept.push(await audit.checkpoint()))),
      repeat(async () => expect((await audit.verify(kept.at(-1))).problems).toEqual([])),
    ]);
    await ledger.close();

    await audit.checkpoint();
    const verified = await audit.verify(kept[0]);
    expect(verified).toMatchObject(CLEAN);
    expect(verified.records.sort().join()).toMatch(/^(erased,){12}(pruned,?){12}$/);
    const [{ events, salts }] = await sql`
      select (select count(*)::int from taskledger.task_events) as events, count(*)::int as salts
      from taskledger.seals, unnest(salt_keys) with ordinality as salt (key, n)
      where substr(salts, n::int * 16 - 15, 16) <> decode(repeat('00', 16), 'hex')
        and abs(key) not in (select id from taskledger.task_events)`;
    expect([verified.sealed - verified.pruned, salts]).toEqual([events, 0]);
  });

  test("covers large and odd payloads, and survives a restore under other settings", async () => {
    const { url, sql, finish, checkpoint } = await auditedDatabase();
    await finish(800);
    const odd = String.raw`{"a": "\u0000 \ud83d é 😀",  "a": 1e400}`;
    await sql`
      insert into taskledger.tasks (tool, arguments)
      select 'odd', ${odd}::text::json union all
      select 'large', json_build_object('text', string_agg(md5(n::text), ''))
      from generate_series(1, 100000) as n, generate_series(1, 4) as copy group by copy`;
    await sql`update taskledger.tasks set status = 'cancelled' where finished_at is null`;
    const kept = await checkpoint();

    const copy = await freshDatabase({ empty: true });
    const name = new URL(copy.url).pathname.slice(1);
    psql(
      copy.url,
      `${dumpOf(url)}
      alter database ${name} set timezone = 'Asia/Kathmandu';
      alter database ${name} set datestyle = 'German';
      alter database ${name} set extra_float_digits = -5;`,
    );
    const restored = await auditOf({ databaseUrl: copy.url });
    await copy.sql`select taskledger.submit('report')`;
    await restored.checkpoint();
    expect(await restored.verify(kept)).toMatchObject({ ...CLEAN, covered: 2410, sealed: 2411 });
    await restored.db.value("taskledger.prune(now(), 1000)");
    await copy.sql`update taskledger.tasks set arguments = '{}' where tool = 'large'`;
    const { problems, pruned } = await restored.verify(kept);
    expect([problems.length, pruned]).toEqual([4, 1000]);
  });

  test("takes the events and prunes of release 0.1.0 as they stand", async () => {
    const { url: databaseUrl, sql } = await freshDatabase({ empty: true });
    const old = await (await importRelease("0.1.0")).openLedger({ databaseUrl });
    onTestFinished(() => old.close());
    const cancelOne = async () => old.cancel(await old.submit("report"));
    await cancelOne();
    await sql`select taskledger.prune('2999-01-01')`;
    await cancelOne();
    await old.close();

    const { checkpoint, verify } = await auditOf({ databaseUrl });
    const kept = await checkpoint();
    await sql`select taskledger.cancel(taskledger.submit('report'))`;
    await sql`select taskledger.prune(now())`;
    expect(await verify(kept)).toMatchObject({
      problems: [],
      sealed: 3,
      pruned: 2,
      records: ["pruned", "pruned"],
    });
  });
});
