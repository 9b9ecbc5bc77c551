import { createHmac } from "node:crypto";
import type { Target } from "./subscriptions.js";

export interface Post {
  subscriptionId: string;
  /** The same for every try. */
  webhookId: string;
  body: object;
}

export interface Outcome {
  /** A "declined" or "lost" post is not tried again. Only a lost one leaves a gap. */
  end: "accepted" | "declined" | "lost" | "failed";
  /** One of MCP's categories, and never what the receiver said. */
  error?: string;
}

/** Signs by the Standard Webhooks specification, and sends through the SDK's guarded sender. */
export async function post(
  { url, secret, previousSecret }: Target,
  { subscriptionId, webhookId, body: message }: Post,
  trustedOrigins: string[],
  signal: AbortSignal,
): Promise<Outcome> {
  const { nodeWebhookSender } = await import("@modelcontextprotocol/server/ext/events/node");
  const body = JSON.stringify(message);
  const timestamp = String(Math.floor(Date.now() / 1000));
  const isRotating = previousSecret !== undefined && Date.now() < previousSecret.expiresAt;
  const signatures = (isRotating ? [secret, previousSecret.secret] : [secret]).map((each) => {
    const hmac = createHmac("sha256", Buffer.from(each.slice("whsec_".length), "base64"));
    return `v1,${hmac.update(`${webhookId}.${timestamp}.${body}`).digest("base64")}`;
  });
  const headers = {
    "content-type": "application/json",
    "webhook-id": webhookId,
    "webhook-timestamp": timestamp,
    "webhook-signature": signatures.join(" "),
    "x-mcp-subscription-id": subscriptionId,
  };
  const trusted = trustedOrigins.includes(new URL(url).origin);
  const answer = await nodeWebhookSender()({ url, headers, body, trusted, signal });

  if ("error" in answer) return { end: "failed", error: answer.error };
  const { status } = answer;
  if (status >= 200 && status < 300) return { end: "accepted" };
  const end = status === 410 ? "declined" : status === 413 ? "lost" : "failed";
  return { end, error: status >= 500 ? "http_5xx" : "http_4xx" };
}
