import { Hono } from "hono";
import { defineTask, defineTool } from "taskledger";
import { expect, test } from "vitest";
import { CLIENTS, sdkClient } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startIssuer } from "../support/issuer.js";
import { listen, startLedger } from "../support/ledger.js";
import { cli, createKey } from "../support/processes.js";
import { TOOLS } from "../support/tools.js";
import { bearer, gather, wire2025, wire2026 } from "../support/wire.js";

const ping = (url, token, headers) => wire2025(url, bearer(token)).send("ping", {}, { headers });

describeOnPostgres("API keys", () => {
  test("a key gives attempts its owner and scopes, and is itself stored nowhere", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const key = await createKey(databaseUrl, "ann", "read", "write");
    const ledger = await startLedger({ databaseUrl, tools: TOOLS, auth: "required" });
    const client = await CLIENTS["2026-07-28"](ledger.url, { headers: bearer(key) });
    const id = await client.start("whoami");
    expect((await client.result(id)).structuredContent).toEqual({
      owner: "ann",
      scopes: ["read", "write"],
    });
    expect((await ledger.history(id))[0].actor).toBe("ann");

    const [{ all }] = await sql`select schema_to_xml('taskledger', true, true, '')::text as all`;
    const listed = await cli(["key", "list"], { env: { DATABASE_URL: databaseUrl } });
    expect(listed.stdout).toMatch(/ann +read write .* active/);
    expect(all).toContain("<owner>ann</owner>");
    expect(all + listed.stdout).not.toContain(key.slice(12));
  });

  test("a revocation ends the key's open streams", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const key = await createKey(databaseUrl, "ann");
    const ledger = await startLedger({ databaseUrl, tools: TOOLS, auth: "required" });
    const taskId = await ledger.submit("hold", {}, { owner: "ann" });
    const notifications = { taskIds: [taskId] };
    const streams = [
      gather(await wire2025(ledger.url, bearer(key)).send("tasks/result", { taskId })),
      gather(
        await wire2026(ledger.url, bearer(key)).send("subscriptions/listen", { notifications }),
      ),
    ];
    await cli(["key", "revoke", key], { env: { DATABASE_URL: databaseUrl } });
    await Promise.all(streams.map(({ ended }) => ended));
    expect((await ping(ledger.url, key)).status).toBe(401);
    expect((await ledger.get(taskId)).status).toBe("working");
  });
});

test("an OAuth client finds the issuer, and a rotated key works without a restart", async () => {
  const issuer = await startIssuer();
  const { url } = await startLedger({ tools: TOOLS, ...issuer.settings });
  const [, metadata] = /resource_metadata="(.*?)"/.exec(
    (await ping(url)).headers.get("www-authenticate"),
  );
  expect(await (await fetch(metadata)).json()).toMatchObject({
    resource: `${url}/mcp`,
    authorization_servers: [issuer.settings.oauthIssuer],
  });

  const token = await issuer.sign({ sub: "ann", scope: "read write" });
  const client = await CLIENTS["2025-11-25"](url, { headers: bearer(token) });
  expect((await client.result(await client.start("whoami"))).structuredContent).toEqual({
    owner: "oauth:ann",
    scopes: ["read", "write"],
  });

  await issuer.rotate();
  const rotated = await issuer.sign({ sub: "ann" });
  await expect.poll(async () => (await ping(url, rotated)).status).toBe(200);
});

test("under any prefix, each route's challenge leads to the metadata under that prefix", async () => {
  const ledger = await startLedger({ tools: TOOLS, ...(await startIssuer()).settings });
  for (const prefix of ["/tasks", "/api", "/api/tasks"]) {
    const url = `${await listen(new Hono().route(prefix, ledger.app))}${prefix}`;
    const routes = ["tasks", "answers", "schedules", "hooks"].map((route) => `${url}/api/${route}`);
    for (const { headers } of await Promise.all([ping(url), ...routes.map((to) => fetch(to))])) {
      const [, metadata] = /resource_metadata="(.*?)"/.exec(headers.get("www-authenticate"));
      expect((await (await fetch(metadata)).json()).resource).toBe(`${url}/mcp`);
    }
  }
});

test("an issuer that is down is an outage, and no reason to sign in again", async () => {
  const issuer = await startIssuer();
  const { url } = await startLedger({ tools: TOOLS, ...issuer.settings });
  issuer.down = true;
  const response = await ping(url, await issuer.sign({ sub: "ann" }));
  expect((await response.json()).error.code).toBe(-32603);
});

test("every kind of tool needs all of its scopes before any of its code runs", async () => {
  let runs = 0;
  const run = () => void runs++;
  const requiredScopes = ["read", "write"];
  const tools = [
    defineTool({ name: "inline", requiredScopes, handler: run }),
    defineTask({ name: "handler", requiredScopes, askFirst: run, handler: run }),
    defineTask({
      name: "own",
      requiredScopes,
      taskHandler: { createTask: run, getTask: run, getTaskResult: run },
    }),
    { metadata: { name: "module", taskSupport: "required", requiredScopes }, default: run },
  ];
  const verifyToken = (token) => ({ owner: "ann", scopes: token.split("+") });
  const ledger = await startLedger({ tools, verifyToken });
  for (const name of ["inline", "handler", "own", "module"]) {
    for (const wire of [wire2025, wire2026]) {
      const response = await wire(ledger.url, bearer("read")).send("tools/call", {
        name,
        task: {},
      });
      expect(response.status).toBe(403);
      expect(response.headers.get("www-authenticate")).toContain(
        'error="insufficient_scope", scope="read write"',
      );
    }
  }
  expect([runs, (await ledger.list()).tasks]).toEqual([0, []]);
  await wire2025(ledger.url, bearer("read+write")).request("tools/call", { name: "inline" });
  expect(runs).toBe(1);

  const open = await startLedger({ tools });
  const { error } = await wire2025(open.url).request("tools/call", { name: "inline" });
  expect(error.message).toContain("authentication is off");
});

test("off loopback, authentication is required, and without it nothing lists tasks", async () => {
  // The setting alone decides this. The socket is on loopback all the same.
  const host = "0.0.0.0";
  expect((await ping((await startLedger({ tools: TOOLS, host })).url)).status).toBe(401);

  const { url } = await startLedger({ tools: TOOLS, host, auth: "none" });
  const client = await sdkClient(url);
  expect(client.getServerCapabilities().tasks.list).toBeUndefined();
  expect((await client.listTools()).tools.map(({ name }) => name)).not.toContain("task_list");
  expect((await wire2025(url).request("tasks/list")).error.code).toBe(-32601);
  for (const path of ["api/tasks", "console"])
    expect((await fetch(`${url}/${path}`)).status).toBe(403);
});

test("a foreign Host or Origin is refused on every route, and an allowed origin gets CORS", async () => {
  const origin = "https://app.example";
  const ledger = await startLedger({
    tools: TOOLS,
    verifyToken: () => ({ owner: "ann", scopes: ["taskledger:admin"] }),
    allowedHosts: "tasks.example",
    allowedOrigins: origin,
  });
  for (const path of ["/mcp", "/api/tasks", "/console", "/console/tasks", "/metrics"]) {
    const status = async (headers) => (await ledger.app.request(path, { headers })).status;
    expect(await status({ host: "tasks.example" })).not.toBe(403);
    expect(await status({ host: "rebound.example" })).toBe(403);
    expect(await status({ origin: "https://other.example" })).toBe(403);
  }
  const { headers } = await ping(ledger.url, undefined, { origin });
  expect(headers.get("access-control-allow-origin")).toBe(origin);
  expect(headers.get("access-control-expose-headers")).toContain("mcp-session-id");
});
