import { setTimeout as delay } from "node:timers/promises";
import { check } from "./checker.js";
import { runTask } from "./client.js";
import { FAULTS, inflict, planFaults, planOvertakings, planUpgrade } from "./faults.js";
import { openFleet } from "./fleet.js";
import { checkpointsOf, verifyAfterFaults } from "./history.js";
import { KINDS, RELEASED_KINDS } from "./kinds.js";
import { openNotes } from "./notes.js";
import { settle } from "./settle.js";

const NO_FENCE = `create or replace function taskledger._holds(
  task_worker text, task_token integer, worker text, token integer
) returns boolean language sql immutable return task_worker is not null`;

/** The seed fixes the load and the faults. Timing is the machine's. */
function seeded(seed) {
  let state = seed >>> 0;
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Goes on until all the counts are reached, a caller is let down, or `limitMs` has passed. */
async function drive(fleet, options) {
  const { seed, tasks, roots = 0, faults, callers, limitMs, withoutFencing, report } = options;
  const limit = AbortSignal.timeout(limitMs);
  const outcome = { injected: {}, checkpoints: [], violations: [] };
  let [made, started, harming, spoiled] = [0, 0, true, false];
  const stopped = () => limit.aborted || spoiled || fleet.removed.aborted;

  async function reach(share) {
    for (; !stopped(); await delay(500)) {
      [{ made }] = await fleet.query("select count(*)::int as made from taskledger.tasks");
      if (made >= share * tasks && started >= share * roots) return;
    }
  }

  async function harm() {
    const random = seeded(seed);
    const plan = withoutFencing
      ? planOvertakings(faults, fleet.workers)
      : planFaults({ count: faults, names: Object.keys(FAULTS), members: fleet.all, random });
    await inflict(fleet, [...plan, ...planUpgrade(fleet)], async ({ name, at }) => {
      await reach(at);
      if (fleet.upgraded) outcome.checkpoints.push(...(await checkpointsOf(fleet, 1)));
      outcome.injected[name] = (outcome.injected[name] ?? 0) + 1;
      report?.({ tasks: made, roots: started, injected: outcome.injected });
      return !stopped();
    });
    await reach(1);
  }

  const random = seeded(seed + 1);
  // Each kind runs once more after the last fault, which shows that the fleet has recovered.
  const untried = new Set(Object.keys(withoutFencing ? RELEASED_KINDS : KINDS));
  async function caller() {
    while ((harming || untried.size > 0) && !stopped()) {
      const upgraded = fleet.servers.every((server) => server.upgraded);
      const kinds = Object.keys(upgraded && !withoutFencing ? KINDS : RELEASED_KINDS);
      // A task's number sets its pauses.
      const n = started * 10_000 + Math.floor(random() * 10_000);
      const kind = kinds[started++ % kinds.length];
      if (!harming) untried.delete(kind);
      const told = await runTask(fleet, n, kind);
      fleet.note({ task: told.ids[0], did: "told", value: told });
      spoiled ||= told.errors.length > 0;
    }
  }

  const load = Array.from({ length: callers }, caller);
  await harm();
  harming = false;
  if (limit.aborted) outcome.violations.push(`slow: the run had not ended after ${limitMs} ms`);
  await Promise.all(load);
  return outcome;
}

/** The database stays, for a closer look, until `remove` is called. */
export async function runChaos(options) {
  const notes = openNotes();
  const fleet = await openFleet(notes, options.nodeFlags);
  const interrupt = () => fleet.remove().finally(() => process.exit(130));
  process.once("SIGINT", interrupt);
  try {
    fleet.upgraded = Boolean(options.withoutFencing);
    await fleet.start();
    if (options.withoutFencing) await fleet.query(NO_FENCE);
    const { injected, checkpoints, violations } = await drive(fleet, options);
    await settle(fleet);
    await fleet.halt();

    await notes.load(fleet.sql);
    const found = [await check(fleet.sql), await verifyAfterFaults(fleet, checkpoints)];
    const { sql, cluster, remove } = fleet;
    return {
      injected,
      violations: violations.concat(fleet.deaths, ...found),
      sql,
      cluster,
      remove,
    };
  } catch (error) {
    await fleet.remove();
    throw error;
  } finally {
    process.off("SIGINT", interrupt);
    notes.remove();
  }
}
