// Tells the database which steps a worker's tasks are in. No step waits for this.
import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Attempt, RunningStep } from "./attempt.js";
import { leaseParams } from "./store.js";

// A step that is quicker than this is never written.
const SLOW_MS = 500;
export const STEPS_REPORTED = 100;

function withInner(step: RunningStep): RunningStep[] {
  return [step, ...[...(step.inner ?? [])].flatMap(withInner)];
}

export function reportSteps(db: Database, held: Set<Attempt>, log: Log): Periodic {
  const reported = new WeakMap<Attempt, string>();
  return new Periodic(SLOW_MS, log, async () => {
    const now = performance.now();
    const changes = [...held].flatMap((attempt) => {
      if (attempt.over || now - attempt.startedAt < SLOW_MS) return [];
      const steps = (attempt.execution?.steps ?? [])
        .flatMap(withInner)
        .filter(({ startedAt }) => now - startedAt >= SLOW_MS)
        .slice(0, STEPS_REPORTED);
      const state = steps.map(({ name, startedAt }) => `${startedAt} ${name}`).join("\n");
      if (state === (reported.get(attempt) ?? "")) return [];
      const ages = steps.map(({ name, startedAt }) => ({ name, ms: now - startedAt }));
      return { attempt, state, json: JSON.stringify(ages) };
    });
    if (changes.length === 0) return;

    const saved = await db.query<{ n: number }>(
      "select n from taskledger._report_steps($1, $2::uuid[], $3::int[], $4::text[]) n",
      [...leaseParams(changes.map(({ attempt }) => attempt)), changes.map(({ json }) => json)],
    );
    // One whose row was locked is sent again.
    for (const { n } of saved) {
      const change = changes[n - 1];
      if (change) reported.set(change.attempt, change.state);
    }
  });
}
