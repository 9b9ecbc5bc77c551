// What befalls the fleet, and when. Each fault mends itself before it resolves.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { LEASE_MS } from "./tools/_sizes.js";

function replace(member, signal) {
  member.replaced = member.end(signal).then(member.start);
  return member.replaced;
}

/** Notes how long the database was away. */
async function outage(fleet, ms, begin, end) {
  const since = new Date();
  await begin();
  await delay(ms);
  const at = new Date();
  await end();
  fleet.note({ did: "outage", since, at });
}

/** Connections stay open, and new ones are accepted, but nothing is answered. */
async function freezePostgres({ fleet, length }) {
  const lockFile = readFileSync(join(fleet.cluster.folder, "data/postmaster.pid"), "utf8");
  const postmaster = Number.parseInt(lockFile, 10);
  // The postmaster goes first, or it could start a backend that escapes the freeze.
  const send = (signal) => () => {
    process.kill(postmaster, `SIG${signal}`);
    execFileSync("pkill", [`-${signal}`, "-P", String(postmaster)]);
  };
  await outage(fleet, LEASE_MS * (1 + 3 * length ** 2), send("STOP"), send("CONT"));
}

/** `weight` is how often it is drawn. A `shared` one strikes the database, and not one process. */
export const FAULTS = {
  kill: { weight: 3, strike: ({ member }) => replace(member, "SIGKILL") },
  freeze: {
    weight: 4,
    async strike({ member, length }) {
      member.process.child.kill("SIGSTOP");
      // Often just past the moment when its tasks are taken from it, and sometimes long past.
      await delay(LEASE_MS * (0.5 + 1.5 * length + 3 * length ** 4));
      member.process.child.kill("SIGCONT");
    },
  },
  "crash Postgres": {
    shared: true,
    weight: 1,
    strike: ({ fleet, length }) =>
      outage(fleet, 4 * LEASE_MS * length, fleet.cluster.stop, fleet.cluster.start),
  },
  "freeze Postgres": { shared: true, weight: 1, strike: freezePostgres },
  "terminate backends": {
    shared: true,
    weight: 2,
    strike: ({ fleet }) =>
      fleet.query(
        "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'taskledger'",
      ),
  },
  cut: { weight: 4, strike: ({ member }) => member.proxy.cut() },
  "black hole": {
    weight: 2,
    async strike({ member, length }) {
      member.proxy.blackHole();
      await delay(length * 4 * LEASE_MS);
      member.proxy.restore();
    },
  },
  restart: { weight: 1, strike: ({ member }) => replace(member, "SIGTERM") },
};

const UPGRADE = {
  shared: true,
  alone: true,
  async strike({ fleet, members }) {
    const old = members.filter((member) => !member.upgraded);
    // An old server must not answer a caller once the database is migrated.
    await Promise.all(old.map((member) => member.end("SIGTERM")));
    const isFirst = !fleet.upgraded;
    fleet.upgraded = true;
    await Promise.all(old.map((member) => member.start()));
    if (isFirst) await fleet.observe();
  },
};

/** Freezes a worker that holds tasks, and wakes it just when another worker holds one of them. */
async function overtake({ fleet, member }) {
  const { child } = member.process;
  const heldByIt = `worker like '%:${child.pid}:%'`;
  const any = async (where) =>
    (await fleet.query(`select id from taskledger.tasks where ${where}`)).map(({ id }) => id);
  const giveUp = AbortSignal.timeout(10 * LEASE_MS);
  while (!giveUp.aborted && (await any(heldByIt)).length === 0) await delay(20);
  child.kill("SIGSTOP");
  const held = `id = any ('{${await any(heldByIt)}}')`;
  const isWaiting = async () =>
    (await any(`${held} and finished_at is null`)).length > 0 &&
    (await any(`${held} and not ${heldByIt}`)).length === 0;
  while (!giveUp.aborted && (await isWaiting())) await delay(50);
  child.kill("SIGCONT");
}

/** One at a time, since the workers that take the tasks over must be awake. */
export function planOvertakings(count, workers) {
  return Array.from({ length: count }, (_, index) => ({
    name: "freeze",
    strike: overtake,
    alone: true,
    at: (index + 1) / (count + 1),
    member: workers[index % workers.length],
    pauseMs: 200,
  }));
}

/** Each kind once, and then any. `at` is the share of the load that comes before it. */
export function planFaults({ count, names, members, random }) {
  const pick = (items) => items[Math.floor(random() * items.length)];
  const deck = names.flatMap((name) => Array(FAULTS[name].weight).fill(name));
  return Array.from({ length: count }, (_, index) => {
    const name = names[count - 1 - index] ?? pick(deck);
    const [pauseMs, length] = [200 + random() * 800, random()];
    return { ...FAULTS[name], name, at: index / count, member: pick(members), pauseMs, length };
  });
}

/** The servers and one worker go first. The other two workers are left running for a while. */
export function planUpgrade({ servers, workers: [first, second, third] }) {
  const rounds = [
    [0.03, [...servers, first]],
    [0.07, [second]],
    [0.1, [third]],
  ];
  return rounds.map(([at, members]) => ({
    ...UPGRADE,
    name: "upgrade",
    at,
    members,
    pauseMs: 200,
  }));
}

/** `before` is awaited ahead of each fault, and ends the plan by giving false. */
export async function inflict(fleet, plan, before) {
  // One process's fault goes on while the next strikes elsewhere.
  const lingering = new Map();
  try {
    for (const fault of plan.toSorted((a, b) => a.at - b.at)) {
      const { member } = fault;
      const earlier = fault.alone ? lingering.values() : [lingering.get(member)];
      await Promise.all([delay(fault.pauseMs), ...earlier]);
      // A process that finds no database as it starts may rightly exit.
      if (fault.shared) await Promise.all(fleet.all.map(({ replaced }) => replaced));
      if (!(await before(fault))) return;
      const struck = { name: fault.name, pid: member?.process.child.pid, since: new Date() };
      const mended = Promise.resolve(fault.strike({ ...fault, fleet })).then(() =>
        fleet.note({ did: "fault", ...struck }),
      );
      lingering.set(member, mended);
      // Its failure is thrown where it is awaited.
      mended.catch(() => {});
      if (fault.shared) await mended;
    }
  } finally {
    await Promise.all(lingering.values());
  }
}
