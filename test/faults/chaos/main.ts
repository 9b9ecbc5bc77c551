// The long run: `npm run chaos`, or `npm run chaos -- 7` for another seed.
import { runChaos } from "./run.js";

const seed = Number(process.argv[2] ?? 1);
const { injected, evidence, violations } = await runChaos({
  seed,
  tasks: 10_000,
  faults: 100,
  limitMs: 30 * 60_000,
});

const count = (name) => evidence.events.filter(({ event }) => event === name).length;
console.log({
  seed,
  seconds: Math.round(performance.now() / 1000),
  faults: injected,
  acknowledged: evidence.told.length,
  tasks: evidence.tasks.length,
  events: evidence.events.length,
  ...Object.fromEntries(
    ["completed", "failed", "cancelled", "lease_lapsed", "step_saved"].map((name) => [
      name,
      count(name),
    ]),
  ),
  violations: violations.length,
});
for (const violation of violations.slice(0, 20)) console.error(violation);
process.exitCode = violations.length > 0 ? 1 : 0;
