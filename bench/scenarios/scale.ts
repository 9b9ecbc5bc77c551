import { defineTask, openLedger } from "../../dist/index.js";
import { seedTasks } from "../../test/support/seed.js";
import { wire2025 } from "../../test/support/wire.js";
import { median, report } from "../harness.js";

const PAGES = [
  "/console/tasks",
  "/console",
  "/metrics",
  "/console/tasks?status=failed",
  "/console/tasks?phase=queued",
  "/console/tasks?phase=running",
  "/console/tasks?owner=owner3",
  "/console/tasks?newerThan=10m",
  "/console/tasks?phase=sleeping",
  "/console/tasks?tool=served&status=completed",
  "/console/tasks?tool=rare",
  "/console/tasks?owner=rare",
  "/console/tasks?phase=waiting+for+a+signal",
  "/console/tasks?phase=scheduled",
];
const MOST_MS = 3000;

async function timeOf(operation) {
  const samples = [];
  const until = performance.now() + MOST_MS;
  for (let index = 0; index < 200 && performance.now() < until; index++) {
    const start = performance.now();
    await operation(index);
    samples.push(performance.now() - start);
  }
  return median(samples);
}

async function operationsOn(harness, rows) {
  const { url: databaseUrl, sql } = await harness.database();
  const { url } = await harness.serve(databaseUrl);
  await seedTasks(sql, rows);
  await sql`checkpoint`;
  const ids = (
    await sql`select id from taskledger.tasks where owner = 'local' and not expired order by random() limit 2000`
  ).map(({ id }) => id);
  // The page behind the hundred oldest tasks that a client can still see.
  const [deep] =
    await sql`select id from taskledger.tasks where owner = 'local' and not expired order by id offset 100 limit 1`;
  const cursor = Buffer.from(deep.id).toString("base64url");

  let onStart: () => void;
  const ledger = await openLedger({
    databaseUrl,
    tools: [defineTask({ name: "served", handler: () => onStart() })],
  });
  harness.defer(() => ledger.close());
  await ledger.startWorker();

  const wire = wire2025(url);
  const request = async (method, params) =>
    (await wire.request(method, params)).result ?? Promise.reject(new Error(`${method} failed`));
  async function get(path) {
    const response = await fetch(url + path);
    if (!response.ok) throw new Error(`${path} answered ${response.status}`);
    await response.text();
  }
  let next = 0;
  return {
    "tasks/get": () => request("tasks/get", { taskId: ids[next++ % ids.length] }),
    "deep tasks/list": () => request("tasks/list", { cursor }),
    "submit and claim": () =>
      new Promise((resolve) => {
        onStart = resolve;
        ledger.submit("served");
      }),
    ...Object.fromEntries(PAGES.map((path) => [path, () => get(path)])),
  };
}

export async function scale(harness) {
  const small = await operationsOn(harness, 10_000);
  const large = await operationsOn(harness, 1_000_000);
  for (const name of Object.keys(small)) {
    const ms = await harness.interleave("ms", {
      [`${name}, 10,000 rows`]: () => timeOf(small[name]),
      [`${name}, 1,000,000 rows`]: () => timeOf(large[name]),
    });
    const [few, many] = Object.values(ms);
    report(`${name}, against the small table`, many / few, {
      atMost: PAGES.indexOf(name) > 0 ? 3 : 1.5,
    });
  }
}
