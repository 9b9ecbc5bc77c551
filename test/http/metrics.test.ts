import { join } from "node:path";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { work } from "../support/processes.js";
import { ROOT } from "../support/spawn.js";
import { TOOLS } from "../support/tools.js";
import { bearer } from "../support/wire.js";

test("metrics need a scope, count what happens, and have no label that a caller can make up", async () => {
  const verifyToken = (scope) => ({ owner: "olga", scopes: [scope] });
  const ledger = await startLedger({ tools: TOOLS, verifyToken });
  const scrape = (token) => fetch(`${ledger.url}/metrics`, { headers: bearer(token) });
  expect([(await scrape()).status, (await scrape("read")).status]).toEqual([401, 403]);

  for (const tool of ["echo", "echo", "throwing"]) await ledger.wait(await ledger.submit(tool));
  for (const tool of ["made_up_1", "made_up_2"]) await ledger.submit(tool);
  const lines = async () => (await (await scrape("taskledger:metrics")).text()).split("\n");
  await expect
    .poll(lines)
    .toEqual(
      expect.arrayContaining([
        'taskledger_outcomes_total{tool="echo",outcome="completed"} 2',
        'taskledger_outcomes_total{tool="throwing",outcome="failed"} 1',
        'taskledger_wait_seconds_count{tool="echo"} 2',
        'taskledger_run_seconds_count{tool="echo"} 2',
        'taskledger_queue_depth{tool="(other)"} 2',
        expect.stringMatching(/^taskledger_oldest_wait_seconds\{tool="\(other\)"\} 0\.\d*[1-9]/),
        "taskledger_database_up 1",
      ]),
    );
  expect((await lines()).join()).not.toContain("made_up");
});

describeOnPostgres("a lone worker", () => {
  test("serves health and metrics when given a port, and nothing else", async () => {
    const env = { DATABASE_URL: (await freshDatabase()).url };
    const worker = await work(join(ROOT, "examples/tools"), env, "--port", "0");
    const [, url] = await worker.printed(/Metrics +(\S+)\/metrics/);
    const statuses = ["readyz", "metrics", "mcp", "api/tasks"].map(
      async (path) => (await fetch(`${url}/${path}`)).status,
    );
    expect(await Promise.all(statuses)).toEqual([200, 200, 404, 404]);
  });
});
