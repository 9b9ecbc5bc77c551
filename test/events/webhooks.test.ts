import dns from "node:dns";
import { readFileSync, statSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { generateWebhookSecret } from "@modelcontextprotocol/client/ext/events";
import { Hono } from "hono";
import { expect, onTestFinished, test, vi } from "vitest";
import { eraseOwner } from "../../dist/audit/erase-owner.js";
import { createKey, keyIdOf, revokeKey } from "../../dist/auth/keys.js";
import { openAudit } from "../support/audit.js";
import { describeOnPostgres, freshDataDir } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";
import { startIssuer } from "../support/issuer.js";
import { listen, startLedger } from "../support/ledger.js";
import { bearer, wire2025, wire2026 } from "../support/wire.js";
import {
  collect,
  eventsClient,
  finish,
  HANDLERS,
  poller,
  SECRET_KEY,
  setUpWebhooks,
} from "./fixture.js";

test("the embedded database needs no key, and a subscription outlasts a restart", async () => {
  const dataDir = freshDataDir();
  let handle: (request: Request) => Promise<Response>;
  const origin = await listen(new Hono().post("/", ({ req }) => handle(req.raw)));
  const options = { dataDir, webhookOrigins: [origin] };
  const first = await startHandlers(HANDLERS, { ...options, worker: false });
  const events = await eventsClient(first.url, undefined, { webhook: { url: origin } });
  handle = events.createWebhookHandler();
  const got = collect(await events.subscribe({ name: "approval.requested", delivery: "webhook" }));
  const id = await first.submit("pay", {}, { owner: "ann" });
  await first.close();

  await startHandlers(HANDLERS, options);
  await expect.poll(() => got.events).toMatchObject([{ data: { taskId: id, owner: "ann" } }]);
  expect(statSync(join(dataDir, "secret-key")).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(dataDir, "secret-key"), "utf8")).toHaveLength(44);
});

describeOnPostgres("webhooks on Postgres", () => {
  async function setUp(more = {}) {
    const { sql, receiver, options } = await setUpWebhooks(more);
    const ledger = await startLedger(options);
    const subscribe = (params, token, wire = wire2026) =>
      wire(ledger.url, bearer(token)).request("events/subscribe", receiver.params(params));
    const overview = () => sql`select * from taskledger.subscription_overview`;
    return { sql, receiver, options, ledger, subscribe, overview };
  }

  test("without a key they are not offered, and the refusal names the setting", async () => {
    const { ledger, subscribe } = await setUp({ secretKey: undefined });
    const { events } = (await wire2026(ledger.url).request("events/list")).result;
    expect(events[0].delivery.toSorted()).toEqual(["poll", "push"]);
    const { error } = await subscribe();
    expect(error).toMatchObject({
      code: -32026,
      message: expect.stringContaining("TASKLEDGER_SECRET_KEY"),
    });
  });

  test("two replicas post each event once, a failed post comes again, and no row has the secret", async () => {
    const { sql, receiver, options, ledger, subscribe, overview } = await setUp();
    const { result } = await subscribe({}, undefined, wire2025);
    expect(result).toMatchObject({ cursor: expect.any(String), truncated: false });
    await startLedger(options);
    const rows = JSON.stringify(await sql`select * from taskledger.subscriptions`);
    for (const secret of [receiver.secret.slice(6), "private-path"])
      expect(rows).not.toContain(secret);

    const status = new Map();
    receiver.answer = ({ event }) => status.get(event?.data.taskId) ?? 200;
    const [stuck, ...rest] = await sql.begin(async (tx) => {
      const ids = [];
      for (let n = 0; n < 25; n++) ids.push(await finish(tx));
      status.set(ids[0], 503);
      return ids;
    });
    await expect.poll(() => receiver.ids().sort()).toEqual(rest.sort());
    await expect
      .poll(overview)
      .toMatchObject([{ waiting: "1", note: expect.stringContaining("failed") }]);
    // No cursor that the client may have stored is past the event that it lacks.
    const replay = await poller(ledger.url, "task.finished");
    for (const cursor of [
      receiver.accepted.at(-1).event.cursor,
      (await subscribe()).result.cursor,
    ]) {
      replay.cursor = cursor;
      expect(await replay.ids()).toContain(stuck);
    }

    status.clear();
    await expect.poll(() => receiver.ids().sort()).toEqual([stuck, ...rest].sort());
    const tries = receiver.tries.filter(({ event }) => event.data.taskId === stuck);
    expect(new Set(tries.map(({ webhookId }) => webhookId)).size).toBe(1);
    await expect.poll(overview).toMatchObject([{ waiting: "0", note: null }]);

    const { delivery, name } = receiver.params();
    await wire2026(ledger.url).request("events/unsubscribe", {
      name,
      delivery: { url: delivery.url },
    });
    expect(await overview()).toHaveLength(0);
  });

  test("a redirect is not followed, 410 is final, and an event that is given up leaves a gap", async () => {
    const { sql, receiver, ledger, subscribe, overview } = await setUp();
    const page = async () => (await fetch(`${ledger.url}/console/workers`)).text();
    await subscribe();
    expect(await page()).not.toContain(receiver.origin);
    receiver.answer = ({ event }) => (event ? 410 : 200);
    await finish(sql);
    await expect
      .poll(overview)
      .toMatchObject([{ waiting: "0", note: expect.stringContaining("refused") }]);

    receiver.answer = ({ event }) => (event ? 307 : 200);
    await finish(sql);
    await expect.poll(overview).toMatchObject([{ note: expect.stringContaining("http_4xx") }]);
    expect(await page()).toMatch(new RegExp(`${receiver.origin} <small.*http_4xx`));
    expect((await subscribe()).result.deliveryStatus).toMatchObject({
      lastError: "http_4xx",
      failedSince: expect.any(String),
    });
    await sql`update taskledger.webhook_posts set failures = 7, next_at = now()`;
    await expect.poll(() => receiver.accepted).toMatchObject([{ kind: "gap" }]);
  });

  test("a lapsed subscription replays from its cursor, and both secrets and keys can be rotated", async () => {
    const { sql, receiver, options, ledger, subscribe } = await setUp();
    const { cursor } = (await subscribe()).result;
    await sql`update taskledger.subscriptions set expires_at = now()`;
    const ids = [await finish(sql)];
    await subscribe({ cursor });
    await expect.poll(receiver.ids).toEqual(ids);
    await expect.poll(() => sql`select from taskledger.webhook_posts`).toHaveLength(0);
    await ledger.close();

    // The receiver still has the old secret, which signs too for a while.
    const newKey = `new-${SECRET_KEY}`;
    const both = await startLedger({ ...options, secretKey: `${newKey},${SECRET_KEY}` });
    const delivery = { ...receiver.params().delivery, secret: generateWebhookSecret() };
    await wire2026(both.url).request("events/subscribe", receiver.params({ delivery }));
    await both.close();
    ids.push(await finish(sql));
    await startLedger({ ...options, secretKey: newKey });
    await expect.poll(receiver.ids).toEqual(ids);
  });

  test("a subscription ends with its key, its token or its owner", async () => {
    const issuer = await startIssuer();
    const { sql, receiver, options, subscribe, overview } = await setUp(issuer.settings);
    const { db, close } = await openAudit({ databaseUrl: options.databaseUrl });
    onTestFinished(close);
    const [ann, bob] = await Promise.all(
      ["ann", "bob"].map((owner) => createKey(db, { owner, scopes: [] })),
    );
    for (const key of [ann, bob]) await subscribe({}, key);
    const exp = Math.floor(Date.now() / 1000) + 30;
    const { result } = await subscribe({}, await issuer.sign({ sub: "cy", exp }));
    expect(Date.parse(result.refreshBefore)).toBe(exp * 1000);

    await revokeKey(db, keyIdOf(ann));
    await finish(sql, "ann");
    const own = await finish(sql, "bob");
    await expect
      .poll(() => receiver.accepted.map(({ kind }) => kind).sort())
      .toEqual(["event", "terminated"]);
    expect(receiver.ids()).toEqual([own]);
    await eraseOwner(db, "bob", "test");
    expect(await overview()).toMatchObject([{ owner: expect.stringContaining("oauth:") }]);
  });

  test("an address that is not listed gets no connection", async () => {
    const { receiver, subscribe, overview } = await setUp({ webhookOrigins: [] });
    // Every address here is loopback, and no name reaches a real resolver.
    const { prototype } = dns.promises.Resolver;
    const { lookup } = dns;
    const lookUp = (_name, ...rest) => lookup("127.0.0.1", ...rest);
    const spies = [
      vi.spyOn(prototype, "resolve4").mockResolvedValue(["127.0.0.1"]),
      vi.spyOn(prototype, "resolve6").mockResolvedValue([]),
      vi.spyOn(dns, "lookup").mockImplementation(lookUp),
    ];
    let connections = 0;
    const server = net.createServer((socket) => {
      connections++;
      socket.destroy();
    });
    onTestFinished(() => {
      for (const spy of spies) spy.mockRestore();
      server.close();
    });
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    const { port } = server.address();

    for (const [base, code] of [
      ["http://127.0.0.1", -32602],
      ["https://127.0.0.1", -32027],
      ["https://[::ffff:127.0.0.1]", -32027],
      ["https://receiver.test", -32027],
    ]) {
      const delivery = { ...receiver.params().delivery, url: `${base}:${port}/` };
      const { error } = await subscribe({ delivery });
      expect(error).toMatchObject({
        code,
        message: expect.stringContaining("TASKLEDGER_WEBHOOK_ORIGINS"),
      });
    }
    expect(spies[0]).toHaveBeenCalledWith("receiver.test");
    expect([connections, (await overview()).length]).toEqual([0, 0]);
  });

  test("the guard applies to every post, and a receiver must echo the challenge", async () => {
    const { sql, receiver, options, ledger, subscribe, overview } = await setUp();
    const wrong = {
      ...receiver.params().delivery,
      url: `${receiver.url}2`,
      secret: generateWebhookSecret(),
    };
    expect((await subscribe({ delivery: wrong })).error.data).toEqual({
      reason: "challenge_failed",
    });
    await subscribe();
    await ledger.close();
    await startLedger({ ...options, webhookOrigins: [] });
    await finish(sql);
    await expect
      .poll(overview)
      .toMatchObject([{ note: expect.stringContaining("connection_refused") }]);
    expect(receiver.tries).toEqual([]);
  });
});
