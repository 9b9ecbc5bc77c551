import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { describeWithBinaries } from "../support/database.js";
import { NO_OPTIMIZING } from "../support/spawn.js";
import { checkFor } from "./chaos/checker.js";
import { OF_CALLS } from "./chaos/damage/calls.js";
import { OF_EFFECTS } from "./chaos/damage/effects.js";
import { OF_EVENTS } from "./chaos/damage/events.js";
import { OF_TASKS } from "./chaos/damage/tasks.js";
import { KINDS } from "./chaos/kinds.js";
import { runChaos } from "./chaos/run.js";

// Far above what it needs: on a busy machine, each start of a process can take half a minute.
const limitMs = 420_000;
const timeout = limitMs + 60_000;
const SHORT = { limitMs, nodeFlags: NO_OPTIMIZING };

const DAMAGE = { ...OF_TASKS, ...OF_EFFECTS, ...OF_CALLS, ...OF_EVENTS };

describeWithBinaries("a short run of faults, with an upgrade", () => {
  let run: object;
  beforeAll(async () => {
    run = await runChaos({ ...SHORT, seed: 1, tasks: 500, faults: 8, callers: 20 });
  }, timeout);
  afterAll(() => run?.remove());

  test("breaks no guarantee, in any kind of task", async () => {
    expect(run.violations).toEqual([]);
    const kinds = await run.sql`
      select distinct note #>> '{value,kind}' from chaos.notes where did = 'told'`.values();
    expect(kinds.flat().sort()).toEqual(Object.keys(KINDS).sort());
  });

  test.each(Object.keys(DAMAGE))("has a checker that finds %s", async (name) => {
    const [damage, violation] = DAMAGE[name];
    // As a replica, the connection fires none of the triggers that guard the tables.
    await run.sql.unsafe("begin; set local session_replication_role = replica");
    onTestFinished(() => run.sql`rollback`);
    await run.sql.unsafe(damage);
    const [kind] = violation.source.match(/[a-z ]+/);
    expect(await checkFor(run.sql, kind)).toContainEqual(expect.stringMatching(violation));
  });
});

describeWithBinaries("a short run of freezes", { timeout }, () => {
  test("shows stale writes once the fencing is taken away", async () => {
    // A stale write needs a freeze to catch a worker at the right moment, which one run may miss.
    const violations = [];
    for (let seed = 2; seed < 6 && !violations.some((each) => /^stale/.test(each)); seed++) {
      const sizes = { seed, tasks: 60, faults: 3, callers: 30 };
      const run = await runChaos({ ...SHORT, ...sizes, withoutFencing: true });
      await run.remove();
      violations.push(...run.violations);
    }
    expect(violations).toContainEqual(expect.stringMatching(/^stale/));
  });
});
