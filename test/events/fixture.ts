import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  EventsClientExtension,
  generateWebhookSecret,
  verifyWebhookRequest,
} from "@modelcontextprotocol/client/ext/events";
import { Hono } from "hono";
import { z } from "taskledger";
import { expect, onTestFinished } from "vitest";
import { freshDatabase } from "../support/database.js";
import { listen } from "../support/ledger.js";
import { bearer, wire2026 } from "../support/wire.js";

export const SECRET_KEY = "a key for tests, of thirty-two characters".replace(/\W/g, "-");

// With a character that jsonb rejects.
const schema = z.object({ note: z.string().describe("\u0000").optional() });

export const HANDLERS = {
  done: () => "Done",
  ask: (ctx) => ctx.elicit("colour", { message: "Which colour?", schema }),
  pay: (ctx) => ctx.elicit("ok", { message: "Pay?", schema, approvers: "finance" }),
  parent: (ctx) => ctx.call("child", "ask", {}),
};

/** The official client's extension. */
export async function eventsClient(url, token, options = {}) {
  const events = new EventsClientExtension({ pollIntervalFloorMs: 50, ...options });
  const client = new Client(
    { name: "test", version: "0" },
    { versionNegotiation: { mode: "auto" }, extensions: [events] },
  );
  const requestInit = { headers: bearer(token) };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  onTestFinished(() => client.close());
  return events;
}

/** Gathers a subscription's events as they come, and the error that ends it. */
export function collect(subscription) {
  const got = { events: [], error: undefined };
  (async () => {
    for await (const event of subscription) got.events.push(event);
  })().catch((error) => {
    got.error = error;
  });
  return got;
}

/** Polls from now on. `next` reads all that is new, from the server at `at.url`. */
export async function poller(url, name, { token, wire = wire2026, ...params } = {}) {
  const at = {
    url,
    cursor: null,
    truncated: false,
    async next() {
      const events = [];
      at.truncated = false;
      for (let more = true; more; ) {
        const asked = { name, cursor: at.cursor, ...params };
        const { result, error } = await wire(at.url, bearer(token)).request("events/poll", asked);
        expect(error).toBeUndefined();
        events.push(...result.events);
        at.cursor = result.cursor;
        at.truncated ||= result.truncated;
        more = result.hasMore;
      }
      return events;
    },
    ids: async () => (await at.next()).map(({ data }) => data.taskId),
  };
  await at.next();
  return at;
}

/** A receiver on loopback that checks signatures as the official client does. */
export async function startReceiver() {
  const receiver = {
    secret: generateWebhookSecret(),
    /** Decides the status of each post but a verification. */
    answer: (_post) => 200,
    tries: [],
    accepted: [],
    ids: () => receiver.accepted.flatMap(({ event }) => event?.data.taskId ?? []),
  };
  const app = new Hono().post("/*", async ({ req }) => {
    const secrets = () => [receiver.secret];
    const post = await verifyWebhookRequest(req.raw, {
      forSubscription: secrets,
      pending: secrets,
    });
    if (post.response) return post.response;
    receiver.tries.push(post);
    const status = await receiver.answer(post);
    if (status === 200) receiver.accepted.push(post);
    return new Response(null, { status, headers: { location: "/elsewhere" } });
  });
  const origin = await listen(app);
  const url = `${origin}/private-path`;
  const params = (more = {}) => ({
    name: "task.finished",
    delivery: { mode: "webhook", url, secret: receiver.secret },
    ...more,
  });
  return Object.assign(receiver, { origin, url, params });
}

/** A fresh database, a receiver, and the options of a replica that may post to it. */
export async function setUpWebhooks(more = {}) {
  const { url: databaseUrl, sql } = await freshDatabase();
  const receiver = await startReceiver();
  const options = {
    databaseUrl,
    secretKey: SECRET_KEY,
    webhookOrigins: [receiver.origin],
    worker: false,
    ...more,
  };
  return { sql, receiver, options };
}

/** Starts and completes a task in psql, and returns its id. */
export async function finish(sql, owner = "local") {
  const [{ id }] = await sql`select taskledger.submit('elsewhere', owner => ${owner}) as id`;
  await sql`select taskledger.complete(${id}, '"Done"')`;
  return id;
}
