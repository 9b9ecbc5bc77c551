// Two subscriptions, and their receiver, which writes down each post that it accepts.
import { once } from "node:events";
import { serve } from "@hono/node-server";
import {
  generateWebhookSecret,
  verifyWebhookRequest,
} from "@modelcontextprotocol/client/ext/events";
import { connect } from "./connection.js";

/** Each subscriber's event, and the rows `e` of the history that they must hear of. */
export const SUBSCRIBERS = {
  north: {
    name: "task.finished",
    hears: "e.owner = 'north' and e.event in ('completed', 'failed', 'cancelled')",
  },
  ann: {
    name: "approval.requested",
    hears: "e.event = 'asked' and e.detail ->> 'approvers' = 'finance'",
  },
};

const REFUSED_SHARE = 0.01;

export async function openReceiver(note) {
  const secret = generateWebhookSecret();
  const secrets = () => [secret];
  /** By subscriber, the id of the latest event that has come. */
  const latest = {};

  async function fetch(request) {
    const post = await verifyWebhookRequest(request, {
      forSubscription: secrets,
      pending: secrets,
    });
    if (post.response) return post.response;
    if (Math.random() < REFUSED_SHARE) return new Response(null, { status: 500 });
    const to = new URL(request.url).pathname.slice(1);
    const { taskId, status } = post.event?.data ?? {};
    const event = post.event && Number.parseInt(post.event.eventId, 10);
    const webhookId = request.headers.get("webhook-id");
    note({ task: taskId, did: "posted", to, event, status, webhookId });
    latest[to] = Math.max(latest[to] ?? 0, event ?? 0);
    return new Response();
  }

  const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  await once(server, "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;

  async function subscribe(fleet) {
    for (const [to, { name }] of Object.entries(SUBSCRIBERS)) {
      const delivery = { mode: "webhook", url: `${origin}/${to}`, secret };
      await connect(fleet).request(to, "events/subscribe", { name, delivery });
      const [{ after }] = await fleet.query("select max(id) as after from taskledger.task_events");
      note({ did: "subscribed", to, after });
      latest[to] ??= Number(after);
    }
  }

  return { origin, latest, subscribe, close: () => server.close().closeAllConnections() };
}
