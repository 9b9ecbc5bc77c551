// npm run bench [-- scenario…] [--runs N]. docs/performance.md has the method.
import { cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { startCluster } from "../test/support/cluster.js";
import { Harness } from "./harness.js";
import { agent } from "./scenarios/agent.js";
import { sealing, verifying } from "./scenarios/audit.js";
import { drain, peers } from "./scenarios/drain.js";
import { files } from "./scenarios/files.js";
import { flush } from "./scenarios/flush.js";
import { gateway } from "./scenarios/gateway.js";
import { held } from "./scenarios/held.js";
import { http } from "./scenarios/http.js";
import { kit } from "./scenarios/kit.js";
import { latency } from "./scenarios/latency.js";
import { limits } from "./scenarios/limits.js";
import { owners } from "./scenarios/owners.js";
import { scale } from "./scenarios/scale.js";
import { schedules } from "./scenarios/schedules.js";
import { soak } from "./scenarios/soak.js";
import { start } from "./scenarios/start.js";
import { steady } from "./scenarios/steady.js";
import { chain, children, loop, steps, transactions } from "./scenarios/steps.js";
import { streams } from "./scenarios/streams.js";
import { waiters } from "./scenarios/waiters.js";
import { wake } from "./scenarios/wake.js";

const SCENARIOS = {
  drain,
  peers,
  steps,
  transactions,
  children,
  chain,
  loop,
  agent,
  limits,
  held,
  latency,
  http,
  wake,
  gateway,
  owners,
  scale,
  waiters,
  streams,
  files,
  start,
  flush,
  kit,
  schedules,
  soak,
  steady,
  sealing,
  verifying,
};
const POSTGRES = { fsync: "on", shared_buffers: "1GB", max_wal_size: "4GB" };

const { values, positionals } = parseArgs({
  options: { runs: { type: "string", default: "5" } },
  allowPositionals: true,
});
const chosen = positionals.length > 0 ? positionals : Object.keys(SCENARIOS);
if (!chosen.every((name) => Object.hasOwn(SCENARIOS, name)) || !(Number(values.runs) >= 1)) {
  console.error(`Usage: npm run bench -- [${Object.keys(SCENARIOS).join("] [")}] [--runs 5]`);
  process.exit(1);
}
if (Number.parseInt(process.versions.node, 10) < 22) {
  console.error("The peers need Node 22 or later.");
  process.exit(1);
}

const cluster = await startCluster(POSTGRES);
const harness = new Harness(cluster.url, Number(values.runs));
const cleanUp = () => harness.close().finally(cluster.remove);
for (const signal of ["SIGINT", "SIGTERM"])
  process.on(signal, () => cleanUp().finally(() => process.exit(130)));

try {
  const [{ server_version }] = await harness.admin`show server_version`;
  console.log(
    `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}`,
  );
  console.log(`Postgres ${server_version}, ${JSON.stringify(POSTGRES)}`);
  for (const name of chosen) {
    console.log(`\n${name}`);
    await SCENARIOS[name](harness);
    await harness.reset();
  }
} finally {
  await cleanUp();
}
