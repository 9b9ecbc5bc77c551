import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { startLedger } from "../support/ledger.js";
import { work } from "../support/processes.js";
import { child, program } from "./programs/tools.js";

const seed = Number(process.env.SEED ?? 12);
const LEAVES = "step step retried transaction child sleep signal message question".split(" ");
const COMBINATORS = "sequence catch finally withdraw all allSettled race any".split(" ");

const leaf = fc.record({
  kind: fc.constantFrom(...LEAVES),
  ms: fc.integer({ min: 0, max: 60 }),
  fails: fc.nat(2).map((n) => n === 0),
});
const treeOf = (depth) =>
  fc.record({
    kind: fc.constantFrom(...COMBINATORS),
    parts: fc.array(depth === 0 ? leaf : fc.oneof(leaf, treeOf(depth - 1)), {
      minLength: 2,
      maxLength: 3,
    }),
  });

/** What the notes show to have gone wrong. */
function violations(lines) {
  const found = [];
  const tasks = new Map();
  for (const { task, run, ran, ...seen } of lines) {
    if (!tasks.has(task)) tasks.set(task, { order: [], places: {}, messages: 0 });
    const known = tasks.get(task);
    const isStored = (name) => known.order.some((earlier) => earlier.saw === name);
    if (ran) {
      if (isStored(ran)) found.push({ task, ranAgain: ran });
      continue;
    }
    known.places[run] ??= 0;
    const earlier = known.order[known.places[run]++];
    if (earlier) {
      if (JSON.stringify(earlier) !== JSON.stringify(seen)) found.push({ task, earlier, seen });
      continue;
    }
    known.order.push(seen);
    if (seen.kind === "message" && "value" in seen && seen.value !== known.messages++)
      found.push({ task, outOfOrder: seen });
  }
  return found;
}

/** Runs the programs to their ends, with signals, answers, messages and restarts at random. */
async function runPrograms(count, database, meanwhile) {
  const { url, sql } = database;
  const notes = join(tempFolder(), "notes");
  const lines = () =>
    existsSync(notes) ? readFileSync(notes, "utf8").split("\n").slice(0, -1).map(JSON.parse) : [];
  const ledger = await startLedger({ databaseUrl: url, tools: [program, child], worker: false });
  const trees = fc.sample(treeOf(2), { seed, numRuns: count, unbiased: true });
  const ids = await Promise.all(trees.map((tree) => ledger.submit("program", { tree, notes })));

  let disturbing = true;
  const disturbed = sql.reserve().then(async (own) => {
    await own`select setseed(${1 / seed})`;
    const sent = Object.fromEntries(ids.map((id) => [id, 0]));
    while (disturbing) {
      const waits = await own`select task_id, kind, name from taskledger.task_steps
        where state = 'waiting' and kind in ('signal', 'question', 'message') and name <> 'end'
          and random() < 0.15`;
      for (const { task_id: id, kind, name } of waits) {
        if (kind === "signal") await ledger.signal(id, name, name);
        else if (kind === "question") await ledger.answer(id, name, { action: "decline" });
        else await own`select taskledger.send(${id}, ${`${sent[id]++}`}::text)`;
      }
      // As after a lapse, but at once: the run goes on, and can store nothing more.
      await own`update taskledger.tasks
        set worker = null, lease_token = null, lease_until = null, queued_at = now()
        where id in (select id from taskledger.tasks where worker is not null and random() < 0.03
          for no key update skip locked)`;
      await delay(15);
    }
    own.release();
  });

  await meanwhile({ ledger, lines });
  await ledger.startWorker({ concurrency: 20 });
  await expect
    .poll(() => sql`select from taskledger.task_steps where name = 'end'`, { timeout: 70_000 })
    .toHaveLength(count);
  disturbing = false;
  await disturbed;
  for (const id of ids) await ledger.signal(id, "end");
  for (const id of ids) expect((await ledger.wait(id)).status).toBe("completed");
  return lines();
}

describeOnPostgres(`generated programs, from seed ${seed}`, () => {
  test("every run sees what the earlier runs saw, and no stored step runs again", async () => {
    const database = await freshDatabase();
    const env = { DATABASE_URL: database.url, TASKLEDGER_LOG_LEVEL: "error" };
    const lines = await runPrograms(80, database, async ({ lines }) => {
      for (const more of fc.sample(fc.integer({ min: 100, max: 300 }), { seed, numRuns: 2 })) {
        const killAt = lines().length + more;
        const worker = await work(join(import.meta.dirname, "programs"), env, "--lease", "2s");
        await expect.poll(() => lines().length).toBeGreaterThan(killAt);
        await worker.kill();
      }
    });
    expect(violations(lines).slice(0, 3)).toEqual([]);
    expect(new Set(lines.map(({ kind }) => kind))).toEqual(
      new Set([undefined, ...LEAVES, ...COMBINATORS]),
    );
    expect(new Set(lines.map(({ run }) => run)).size).toBeGreaterThan(3 * 80);
  });

  test("the check fails when the order is not kept", async () => {
    const database = await freshDatabase();
    // Each time a task is claimed, its journal's order is turned round.
    await database.sql.unsafe(`
      create function reverse_order() returns trigger language plpgsql as $$ begin
        update taskledger.task_steps
        set seq = (select max(seq) from taskledger.task_steps where task_id = new.id) - seq
        where task_id = new.id and seq is not null;
        return null;
      end $$;
      create trigger reverse_order after update on taskledger.tasks for each row
      when (new.runs > old.runs and new.runs <= 3) execute function reverse_order()`);
    const lines = await runPrograms(12, database, () => {});
    expect(violations(lines)).toContainEqual(
      expect.objectContaining({ earlier: expect.anything() }),
    );
  });
});
