import { once } from "node:events";
import { connect } from "node:net";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { CLIENTS } from "../support/clients.js";
import { freePort } from "../support/cluster.js";
import { tempFolder } from "../support/files.js";
import { listen } from "../support/ledger.js";
import { cli, spawnCli, storageEnv } from "../support/processes.js";
import { started } from "../support/spawn.js";

const FILES = {
  "tools/greet.ts": `
    import { defineTask } from "taskledger";
    export default defineTask({ name: "greet", handler: () => process.env.GREETING + process.env.MARK });`,
};

test("serve reads ./tools and a .env saved on Windows, answers probes, logs JSON and stops cleanly", async () => {
  const cwd = tempFolder({ ...FILES, ".env": "\ufeffGREETING=hello\r\nMARK=?\r\nPORT = 0 \r\n" });
  const server = await started(
    spawnCli(["serve"], { cwd, env: { ...(await storageEnv()), MARK: "!" } }),
  );
  expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:(?!3000$)/);
  for (const path of ["healthz", "readyz"])
    expect((await fetch(`${server.url}/${path}`)).status).toBe(200);

  const client = await CLIENTS["2025-11-25"](server.url);
  const taskId = await client.start("greet");
  expect((await client.result(taskId)).content[0].text).toBe("hello!");

  expect(await server.kill("SIGTERM")).toBe(0);
  expect(server.logs()).toContainEqual(
    expect.objectContaining({ level: "info", msg: "task completed", taskId, attempt: 1 }),
  );
});

test("a stop waits for a request that has begun, and not for a connection that has sent nothing", async () => {
  const env = { ...(await storageEnv()), PORT: "0", TASKLEDGER_SHUTDOWN_GRACE: "10m" };
  const server = await started(spawnCli(["serve"], { cwd: tempFolder(FILES), env }));
  const { hostname, port, host } = new URL(server.url);
  const [silent, begun] = [connect(port, hostname), connect(port, hostname)];
  await Promise.all([once(silent, "connect"), once(begun, "connect")]);
  begun.write(`GET /healthz HTTP/1.1\r\nHost: ${host}\r\n`);
  // Connections are accepted in order, so by this answer the server has both.
  await fetch(`${server.url}/healthz`);

  const exited = server.kill("SIGTERM");
  await once(silent, "close");
  begun.write("\r\n");
  expect(String(await once(begun, "data"))).toMatch(/^HTTP\/1\.1 200/);
  expect(await exited).toBe(0);
});

test("a start that cannot work ends with one plain line, and no password", async () => {
  const cwd = tempFolder(FILES);
  const taken = new URL(await listen(new Hono())).port;
  const cases = [
    [["serve", "--lease", "15"], {}, /--lease: expected a duration such as/],
    [
      ["worker"],
      { TASKLEDGER_CONCURRENCY: "many" },
      /TASKLEDGER_CONCURRENCY: expected a whole number/,
    ],
    [
      ["serve"],
      { DATABASE_URL: "mysql://me:s3cret@127.0.0.1/x" },
      /DATABASE_URL: expected a URL such as postgres:/,
    ],
    [
      ["migrate"],
      { DATABASE_URL: "postgres://localhost:1/s3cret@127.0.0.1/x" },
      /DATABASE_URL: percent-encode/,
    ],
    [
      ["migrate"],
      { DATABASE_URL: `postgres://me:s3cret@127.0.0.1:${await freePort()}/x` },
      /Cannot use Postgres at 127\.0\.0\.1:\d+\/x: .*ECONNREFUSED/,
    ],
    [["migrate"], { TASKLEDGER_DATA_DIR: "tools/greet.ts" }, /Cannot use PGlite in .*greet\.ts: /],
    [["serve", "--port", taken], await storageEnv(), /Port \d+ is already in use/],
  ];
  for (const [args, env, message] of cases) {
    const { code, stderr } = await cli(args, { cwd, env });
    expect(stderr).toMatch(message);
    expect(stderr).toMatch(/^taskledger: .*\n$/);
    expect(stderr).not.toContain("s3cret");
    expect(code).toBe(1);
  }
});
