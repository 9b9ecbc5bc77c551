// Two servers and three workers on a cluster of their own, and the other servers that they reach.
import { createHash, randomBytes } from "node:crypto";
import { join } from "node:path";
import postgres from "postgres";
import { freePort, startCluster } from "../../support/cluster.js";
import { startProxy } from "../../support/proxy.js";
import { earlierRelease } from "../../support/release.js";
import { CLI, ROOT, spawnNode, started } from "../../support/spawn.js";
import { openBanks } from "./bank/servers.js";
import { CALLERS } from "./client.js";
import { openPeople } from "./people.js";
import { RECORD_LAPSES, RECORD_SIGNS, SIGNS } from "./signs.js";
import { LEASE_MS, WORKER_SLOTS } from "./tools/_sizes.js";
import { openReceiver } from "./webhooks.js";

const TOOLS = join(ROOT, "test/faults/chaos/tools");

export async function openFleet(notes, nodeFlags = []) {
  const { file: notesFile, note } = notes;
  const cluster = await startCluster();
  const sql = postgres(cluster.url, { max: 1, onnotice() {}, backoff: 0.1 });
  const banks = await openBanks(notes);
  const receiver = await openReceiver(note);
  const secretKey = randomBytes(32).toString("base64");

  const newSettings = () => ({
    TASKLEDGER_SERVERS: banks.file,
    TASKLEDGER_PUBLIC_URL: fleet.urls[0],
    TASKLEDGER_SECRET_KEY: secretKey,
    TASKLEDGER_WEBHOOK_ORIGINS: receiver.origin,
  });

  async function member(command, ...flags) {
    const proxy = await startProxy(cluster.url);
    const env = {
      DATABASE_URL: proxy.url,
      PORT: String(await freePort()),
      NOTES: notesFile,
      TASKLEDGER_AUTH: "required",
      TASKLEDGER_CONCURRENCY: String(WORKER_SLOTS),
      TASKLEDGER_LEASE: `${LEASE_MS}ms`,
      TASKLEDGER_SHUTDOWN_GRACE: "100ms",
      TASKLEDGER_LOG_LEVEL: "error",
    };
    let ending = false;
    const self = {
      proxy,
      url: `http://127.0.0.1:${env.PORT}`,
      async start() {
        const { upgraded } = fleet;
        const [cli, tools, settings] = upgraded
          ? [CLI, TOOLS, newSettings()]
          : [join(earlierRelease(), "dist/cli/main.js"), join(TOOLS, "released")];
        const args = [...nodeFlags, cli, command, tools, ...flags];
        const handle = spawnNode(args, { env: { ...env, ...settings } });
        [self.process, ending] = [handle, false];
        handle.exited.then((code) => {
          if (code || !ending)
            fleet.deaths.push(`exit: ${command} ended with ${code}: ${handle.stderr.slice(-1000)}`);
        });
        await started(handle);
        self.upgraded = upgraded;
      },
      end(signal) {
        ending = true;
        return self.process?.kill(signal);
      },
    };
    return self;
  }

  async function createKey(owner, scopes) {
    const id = randomBytes(4).toString("hex");
    const key = `tl_${id}_${randomBytes(32).toString("base64url")}`;
    const hash = createHash("sha256").update(key).digest("hex");
    await sql`insert into taskledger.api_keys ${sql({ id, hash, owner, scopes })}`;
    return key;
  }

  const servers = await Promise.all([1, 2].map(() => member("serve", "--no-worker")));
  const workers = await Promise.all([1, 2, 3].map(() => member("worker")));
  const all = [...servers, ...workers];
  const removal = new AbortController();
  const fleet = {
    cluster,
    sql,
    note,
    receiver,
    servers,
    workers,
    all,
    urls: servers.map(({ url }) => url),
    keys: {},
    deaths: [],
    removed: removal.signal,
    /** Whether a process that starts is of this release, or of the previous one. */
    upgraded: false,
    /** The first statement after a crash may meet a dead connection. */
    query: (text) => sql.unsafe(text).catch(() => sql.unsafe(text)),
    async start() {
      await sql`create schema chaos create table rows (task uuid, step text)`;
      await sql.unsafe(SIGNS);
      await Promise.all(all.map((each) => each.start()));
      await sql.unsafe(RECORD_LAPSES);
      for (const [owner, scopes] of Object.entries(CALLERS))
        fleet.keys[owner] = await createKey(owner, scopes);
    },
    /** Begins what needs this release's schema and servers. */
    async observe() {
      await fleet.query(RECORD_SIGNS);
      await receiver.subscribe(fleet);
    },
    halt: () => Promise.all(all.map((each) => each.end())),
    async remove() {
      removal.abort();
      await fleet.halt();
      for (const { proxy } of all) proxy.close();
      banks.close();
      receiver.close();
      await sql.end({ timeout: 0 });
      await cluster.remove();
    },
  };
  fleet.connectIfAsked = openPeople(fleet);
  return fleet;
}
