// Runs the official conformance suite against two replicas that take turns, on a throwaway Postgres.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startCluster } from "../test/support/cluster.js";
import { CLI, ROOT, spawnNode, started } from "../test/support/spawn.js";
import { startProxy } from "./proxy.js";
import { GENERAL, LEFT_OUT, TASKS } from "./scenarios.js";

interface Check {
  id: string;
  status: string;
  errorMessage?: string;
}

const SUITE = join(ROOT, "conformance/node_modules/.bin/conformance");

async function runScenario(url: string, scenario: string, flags: string[]): Promise<Check[]> {
  const output = mkdtempSync(join(tmpdir(), "taskledger-conformance-"));
  const suite = spawnNode([
    SUITE,
    "server",
    "--url",
    url,
    "--scenario",
    scenario,
    "-o",
    output,
    ...flags,
  ]);
  await suite.exited;
  try {
    const [folder] = readdirSync(output);
    if (!folder) throw new Error(`${scenario} did not run:\n${suite.stdout}${suite.stderr}`);
    return JSON.parse(readFileSync(join(output, folder, "checks.json"), "utf8"));
  } finally {
    rmSync(output, { recursive: true });
  }
}

async function runGroup(
  url: string,
  title: string,
  expected: object,
  flags: string[],
): Promise<void> {
  let total = 0;
  for (const [scenario, count] of Object.entries(expected)) {
    const checks = await runScenario(url, scenario, flags);
    const passed = checks.filter(({ status }) => status === "SUCCESS").length;
    const bad = checks.filter(
      ({ id, status }) => ["FAILURE", "WARNING"].includes(status) && !LEFT_OUT.includes(id),
    );
    total += passed;
    if (passed === count && bad.length === 0) continue;
    process.exitCode = 1;
    console.error(`${scenario}: ${passed} checks passed, and ${count} should`);
    for (const { id, errorMessage } of bad) console.error(`  ${id}: ${errorMessage}`);
  }
  console.log(`${title}: ${total} checks passed in ${Object.keys(expected).length} scenarios`);
}

if (Number.parseInt(process.versions.node, 10) < 22) {
  console.error("The conformance suite needs Node 22 or later.");
  process.exit(1);
}

const cluster = await startCluster();
const replicas = [1, 2].map(() =>
  spawnNode([CLI, "serve", join(ROOT, "conformance/tools")], {
    env: { DATABASE_URL: cluster.url, PORT: "0" },
  }),
);
try {
  const proxy = await startProxy((await Promise.all(replicas.map(started))).map(({ url }) => url));
  const url = `${proxy.url}/mcp`;
  try {
    await runGroup(url, "Tasks", TASKS, []);
    for (const [revision, expected] of Object.entries(GENERAL))
      await runGroup(url, revision, expected, ["--spec-version", revision]);
    console.log(`The replicas served ${proxy.served.join(" and ")} requests.`);
  } finally {
    proxy.close();
  }
} finally {
  await Promise.all(replicas.map((replica) => replica.kill()));
  await cluster.remove();
}
