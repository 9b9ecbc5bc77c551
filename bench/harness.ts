import { fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import postgres from "postgres";
import { withDatabaseName } from "../test/support/cluster.js";
import { CLI, ROOT, spawnNode, started } from "../test/support/spawn.js";

export function percentile(values, fraction) {
  return values.toSorted((a, b) => a - b)[
    Math.min(Math.floor(values.length * fraction), values.length - 1)
  ];
}

export const median = (values) => percentile(values, 0.5);

const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

function memoryMb(pid, field) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)[1]) / 1024;
}

const cpuSeconds = (pid) =>
  Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, "utf8"), 10) / 1e9;

export const residentMb = (pid) => memoryMb(pid, "VmRSS");
export const peakMb = (pid) => memoryMb(pid, "VmHWM");

/** Prints a figure beside its target, such as `{ atLeast: 1.5 }`. */
export function report(what, value, { atLeast = -Infinity, atMost = Infinity }, unit = "×") {
  const target = Number.isFinite(atLeast) ? `≥ ${atLeast}` : `≤ ${atMost}`;
  const verdict = value >= atLeast && value <= atMost ? "met   " : "MISSED";
  console.log(`  ${verdict} ${what}: ${figure(value)}${unit} (target ${target}${unit})`);
}

/** A scenario's databases and processes, which `reset` removes. */
export class Harness {
  #cleanUps = [];
  #databases = 0;
  log = join(tmpdir(), `taskledger-bench-${process.pid}.log`);

  constructor(url, runs) {
    this.url = url;
    this.runs = runs;
    this.admin = postgres(url, { max: 1, onnotice() {} });
  }

  /** Measures each contender in turn, `runs` times over, and returns their medians. */
  async interleave(unit, contenders) {
    const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
    for (let run = 0; run < this.runs; run++) {
      for (const [name, measure] of Object.entries(contenders)) samples[name].push(await measure());
    }
    return Object.fromEntries(
      Object.entries(samples).map(([name, values]) => {
        const range = `${figure(Math.min(...values))} to ${figure(Math.max(...values))}`;
        console.log(`  ${name.padEnd(36)}${figure(median(values)).padStart(8)} ${unit} (${range})`);
        return [name, median(values)];
      }),
    );
  }

  async database() {
    const name = `bench_${++this.#databases}`;
    await this.admin`create database ${this.admin(name)}`;
    const url = withDatabaseName(this.url, name);
    const sql = postgres(url, { max: 2, onnotice() {} });
    this.defer(async () => {
      await sql.end({ timeout: 0 });
      await this.admin`drop database ${this.admin(name)} with (force)`;
    });
    return { name, url, sql };
  }

  /** The seconds of CPU that Postgres spends on this database's connections during `work`. */
  async postgresCpu(database, work) {
    const used = async () => {
      const backends = await this
        .admin`select pid from pg_stat_activity where datname = ${database}`;
      return new Map(backends.map(({ pid }) => [pid, cpuSeconds(pid)]));
    };
    const before = await used();
    await work();
    return [...(await used())].reduce(
      (sum, [pid, after]) => sum + after - (before.get(pid) ?? 0),
      0,
    );
  }

  /** One of bench/processes, once it is ready. `ask` calls one of the functions it offers. */
  async process(script, ...args) {
    // Logs go to a file, as a service's would.
    const log = openSync(this.log, "w");
    const child = fork(join(ROOT, "bench/processes", script), args, {
      execArgv: [],
      stdio: ["ignore", "ignore", log, "ipc"],
    });
    closeSync(log);
    const exited = once(child, "exit");
    this.defer(() => child.kill("SIGKILL") && exited);
    const reply = () =>
      Promise.race([
        once(child, "message").then(([{ value }]) => value),
        exited.then(() => Promise.reject(new Error(`${script} exited. See ${this.log}.`))),
      ]);
    return {
      pid: child.pid,
      ready: await reply(),
      ask(name, argument) {
        child.send({ name, argument });
        return reply();
      },
    };
  }

  /** `taskledger serve`, with no worker. */
  serve(url) {
    const server = spawnNode(
      [CLI, "serve", join(ROOT, "bench/tools"), "--no-worker", "--port", "0"],
      { env: { DATABASE_URL: url } },
    );
    this.defer(() => server.kill());
    return started(server);
  }

  defer(cleanUp) {
    this.#cleanUps.push(cleanUp);
  }

  async reset() {
    while (this.#cleanUps.length > 0) await this.#cleanUps.pop()();
  }

  async close() {
    await this.reset();
    await this.admin.end();
  }
}
