// Two servers and three workers on a cluster of their own.
import { createHash, randomBytes } from "node:crypto";
import { join } from "node:path";
import postgres from "postgres";
import { freePort, startCluster } from "../../support/cluster.js";
import { startProxy } from "../../support/proxy.js";
import { earlierRelease } from "../../support/release.js";
import { CLI, ROOT, spawnNode, started } from "../../support/spawn.js";
import { CALLERS } from "./client.js";
import { WORKER_SLOTS } from "./tools/_sizes.js";

const TOOLS = join(ROOT, "test/faults/chaos/tools");
export const LEASE_MS = 1500;

export async function openFleet(notesFile, nodeFlags = []) {
  const cluster = await startCluster();
  const sql = postgres(cluster.url, { max: 1, onnotice() {}, backoff: 0.1 });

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
        const [cli, tools] = upgraded
          ? [CLI, TOOLS]
          : [join(earlierRelease(), "dist/cli/main.js"), join(TOOLS, "released")];
        const handle = spawnNode([...nodeFlags, cli, command, tools, ...flags], { env });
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
      await Promise.all(all.map((each) => each.start()));
      for (const [owner, scopes] of Object.entries(CALLERS))
        fleet.keys[owner] = await createKey(owner, scopes);
    },
    halt: () => Promise.all(all.map((each) => each.end())),
    async remove() {
      removal.abort();
      await fleet.halt();
      for (const { proxy } of all) proxy.close();
      await sql.end({ timeout: 0 });
      await cluster.remove();
    },
  };
  return fleet;
}
