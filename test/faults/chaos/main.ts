// `npm run chaos`. docs/guarantees.md describes the run and its flags.
import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { postgresBin } from "../../support/cluster.js";

const REPORT_MS = 30_000;

function whole(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1.");
  return Number(text);
}

const { minutes, width, ...sizes } = new Command("npm run chaos --")
  .option("--tasks <n>", "the least number of tasks, children included", whole, 10_000)
  .option("--roots <n>", "the least number of tasks that callers start", whole, 2000)
  .option("--faults <n>", "the number of faults", whole, 100)
  .option("--callers <n>", "how many callers follow a task at once", whole, 100)
  .option("--width <n>", "the children of a wide map", whole, 100)
  .option("--seed <n>", "fixes the load and the faults", whole, 1)
  .option("--minutes <n>", "when to give up", whole, 30)
  .parse()
  .opts();

const seconds = () => Math.round(performance.now() / 1000);
let reportedAt = 0;
function report({ tasks, roots, injected }) {
  if (performance.now() - reportedAt < REPORT_MS) return;
  reportedAt = performance.now();
  const { upgrade, ...faults } = injected;
  const count = Object.values(faults).reduce((sum, each) => sum + each, 0);
  console.error(`${seconds()} s: ${tasks} tasks, ${roots} roots, ${count} faults`);
}

// The tools read it as they load, here and in each process of the fleet.
process.env.CHAOS_MAP_WIDTH = String(width);
const { runChaos } = await import("./run.js");
const run = await runChaos({ ...sizes, limitMs: minutes * 60_000, report });
try {
  const { sql, injected, violations } = run;
  const [tasks] = await sql`
    select count(*)::int as "all", count(parent_id)::int as children, count(schedule)::int as scheduled,
      count(alert_for)::int as alerts, count(origin_id)::int as resumes,
      count(undo_of)::int as undos, count(hook_for)::int as hooked,
      count(*) filter (where arguments ->> 'kind' = 'call')::int as calls,
      (select count(*)::int from chaos.notes where did = 'told') as roots
    from taskledger.tasks`;
  const [{ rows }] = await sql`select count(*)::int as rows from chaos.rows`;
  const notes =
    await sql`select did, count(*)::int from chaos.notes group by 1 order by 2 desc`.values();
  const events = await sql`
    select coalesce(event, 'all'), count(*)::int from taskledger.task_events
    group by rollup (event) order by 2 desc`.values();
  console.log({
    seed: sizes.seed,
    seconds: seconds(),
    peakMiB: Math.round(process.resourceUsage().maxRSS / 1024),
    faults: injected,
    tasks,
    rows,
    notes: Object.fromEntries(notes),
    events: Object.fromEntries(events),
    violations: violations.length,
  });

  if (violations.length > 0) {
    for (const violation of violations.slice(0, 30)) console.error(violation);
    const file = join(tmpdir(), `taskledger-chaos-${process.pid}.sql`);
    execFileSync(join(postgresBin(), "pg_dump"), ["--no-owner", "--file", file, run.cluster.url]);
    console.error(`The database, with the notes in chaos.notes, is in ${file}`);
    process.exitCode = 1;
  }
} finally {
  await run.remove();
}
