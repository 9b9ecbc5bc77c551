import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import * as current from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { work } from "../support/processes.js";
import { importRelease } from "../support/release.js";
import { violations } from "./programs/_oracle.js";
import { CHANGES, COMBINATORS, LEAVES } from "./programs/_program.js";
import { tasksOf } from "./programs/_tasks.js";

const seed = Number(process.env.SEED ?? 12);

function programs(count, changes = []) {
  const leaf = fc.record({
    kind: fc.constantFrom(...LEAVES),
    ms: fc.integer({ min: 0, max: 60 }),
    fails: fc.boolean(),
  });
  const treeOf = (depth) =>
    fc.record({
      kind: fc.constantFrom(...COMBINATORS, ...changes),
      parts: fc.array(depth === 0 ? leaf : fc.oneof(leaf, treeOf(depth - 1)), {
        minLength: 2,
        maxLength: 3,
      }),
    });
  return fc.sample(treeOf(2), { seed, numRuns: count, unbiased: true });
}

/** Sends signals, answers and messages, and takes leases away, at random, until it is stopped. */
function disturb(ledger, sql) {
  let disturbing = true;
  const disturbed = sql.reserve().then(async (own) => {
    await own`select setseed(${1 / seed})`;
    const sent = {};
    while (disturbing) {
      const waits = await own`
        select t.id, (t.arguments ->> 'task')::int as task, s.kind, s.name
        from taskledger.task_steps s join taskledger.tasks t on t.id = s.task_id
        where s.state = 'waiting' and s.kind in ('signal', 'question', 'message')
          and t.finished_at is null and random() < 0.15`;
      for (const { id, task, kind, name } of waits) {
        sent[task] ??= 0;
        if (kind === "signal") await ledger.signal(id, name, name);
        else if (kind === "question") await ledger.answer(id, name, { action: "decline" });
        else await ledger.send(id, sent[task]).then(() => sent[task]++, ifConflict);
      }
      // As after a lapse, but at once: the run goes on, and can store nothing more.
      await own`update taskledger.tasks
        set worker = null, lease_token = null, lease_until = null, queued_at = now()
        where id in (select id from taskledger.tasks where worker is not null and random() < 0.02
          for no key update skip locked)`;
      await delay(15);
    }
    own.release();
  });
  return () => {
    disturbing = false;
    return disturbed;
  };
}

function ifConflict(error) {
  if (error.kind !== "conflict") throw error;
}

/** Runs the programs to their ends, and resumes those that fail. `before` runs other workers first. */
async function runPrograms(trees, { release = current, isNew = false, before }) {
  const { url, sql } = await freshDatabase({ empty: release !== current });
  const notes = join(tempFolder(), "notes");
  const lines = () =>
    existsSync(notes) ? readFileSync(notes, "utf8").split("\n").slice(0, -1).map(JSON.parse) : [];
  const options = { databaseUrl: url, logLevel: "error", shutdownGrace: 0 };
  const ledger = await release.openLedger({ ...options, tools: tasksOf(release, isNew) });
  onTestFinished(() => ledger.close());
  const submit = (task) => ledger.submit("program", { tree: trees[task], notes, task });
  const submitAll = (tasks) => Promise.all(tasks.map(submit));
  // The last quarter meet only the last worker.
  const early = [...trees.keys()];
  const late = early.splice(0.75 * trees.length);
  const ids = await submitAll(early);
  const stop = disturb(ledger, sql);
  await before?.({ lines, env: { DATABASE_URL: url, TASKLEDGER_LOG_LEVEL: "error" } });
  ids.push(...(await submitAll(late)));
  await ledger.startWorker({ concurrency: 20 });

  const underWay = () => sql`select id from taskledger.task_overview
    where parent_id is null and phase not in ('finished', 'diverged')`;
  const counts = { resumed: 0, refused: 0 };
  for (const resumes of [true, true, false]) {
    await expect.poll(underWay, { timeout: 70_000, interval: 200 }).toHaveLength(0);
    for (const [task, id] of resumes ? ids.entries() : []) {
      if ((await ledger.get(id)).status !== "failed") continue;
      ids[task] = (await ledger.retry(id, { resume: true }).catch(ifConflict)) ?? id;
      counts[ids[task] === id ? "refused" : "resumed"]++;
    }
  }
  await stop();

  const all = lines();
  const outcomes = await Promise.all(
    ids.map(async (id, task) => {
      const { status, result, statusMessage } = await ledger.get(id);
      const text = status === "failed" ? status : result?.content[0].text;
      const own = all.filter((line) => line.task === task);
      const found = await violations(trees[task], own, text);
      return { task, statusMessage, diverged: text === undefined, found };
    }),
  );
  return { ...counts, lines: all, outcomes, wrong: outcomes.filter(({ found }) => found.length) };
}

/** Runs the first version of the code in processes, each of which is killed after so many notes. */
const killing =
  (...counts) =>
  async ({ lines, env }) => {
    for (const more of counts) {
      const killAt = lines().length + more;
      const worker = await work(join(import.meta.dirname, "programs"), env, "--lease", "2s");
      await expect.poll(() => lines().length).toBeGreaterThan(killAt);
      await worker.kill();
    }
  };

describeOnPostgres(`generated programs, from seed ${seed}`, () => {
  test("have the effects of one plain run, through kills, attempts and resumes", async () => {
    const { wrong, outcomes, lines, resumed, refused } = await runPrograms(programs(100), {
      before: killing(500, 400),
    });
    expect(wrong.slice(0, 3)).toEqual([]);
    expect(outcomes.filter(({ diverged }) => diverged)).toEqual([]);
    expect(new Set(lines.map(({ kind }) => kind))).toEqual(
      new Set([undefined, "first", ...LEAVES]),
    );
    expect(Math.min(resumed, refused)).toBeGreaterThan(0);
  });

  test("do the same through a change of code, or diverge if it was not guarded", async () => {
    const trees = programs(100, [...CHANGES, ...CHANGES]);
    const { wrong, outcomes, lines } = await runPrograms(trees, {
      isNew: true,
      before: killing(600),
    });
    expect(wrong.slice(0, 3)).toEqual([]);
    const diverged = outcomes.filter(({ diverged }) => diverged);
    const isGuarded = ({ task }) => !/"added"|"removed"/.test(JSON.stringify(trees[task]));
    expect(diverged.filter(isGuarded)).toEqual([]);
    expect(diverged.length).toBeGreaterThan(0);
    expect(new Set(lines.map(({ isOn }) => isOn))).toEqual(new Set([undefined, true, false]));
  });

  test("show the second branches that release 0.2.0 takes", async () => {
    const { wrong } = await runPrograms(programs(100), { release: await importRelease("0.2.0") });
    const kinds = wrong.flatMap(({ found }) => found.map((each) => Object.keys(each)[0]));
    expect(kinds).toEqual(expect.arrayContaining(["repeated", "onAnotherBranch"]));
  });
});
