import { SUBSCRIPTION_ID_META_KEY } from "@modelcontextprotocol/server";
import {
  EVENTS_TERMINATED_NOTIFICATION,
  EventsError,
  type EventsErrorKind,
  type SubscribeEventsRequestParams,
} from "@modelcontextprotocol/server/ext/events";
import { z } from "zod";
import { keyIdOf } from "../../auth/keys.js";
import { SET_SECRET_KEY } from "../../auth/secret-key.js";
import { isOutage, LedgerError, type TaskError } from "../../errors.js";
import { formatCursor, parseCursor } from "../../events/cursor.js";
import { concerns, type Interest } from "../../events/event.js";
import type { Events } from "../../events/events.js";
import { isSkipped } from "../../events/webhooks.js";
import type { Caller } from "../../task/task.js";
import type { McpRequest, Method, Service } from "../request.js";
import { RpcError } from "../rpc.js";
import { createExtensions } from "./extensions.js";
import { createRelay, type Relay } from "./relay.js";

// A token of `verifyToken` can be checked again only when its client sends it.
const UNCHECKED_GRANT_MS = 5 * 60_000;

const UNLESS_LISTED = "unless its origin is in TASKLEDGER_WEBHOOK_ORIGINS";

// The SDK checks the rest.
const subscribeParams = z.object({
  cursor: z.string().nullish(),
  delivery: z.object({ url: z.string() }),
});

/** The `events/*` methods. */
export class EventServer {
  readonly #reader: Relay;
  readonly #subscriber: Relay;

  constructor(
    private readonly service: Service,
    private readonly events: Events,
  ) {
    const { reader, subscriber } = createExtensions(service, events);
    this.#reader = createRelay(reader);
    this.#subscriber = createRelay(subscriber);
  }

  readonly list: Method = (params, incoming) => this.#read("events/list", params, incoming);

  readonly poll: Method = (params, incoming) => this.#read("events/poll", params, incoming);

  readonly stream: Method = async (params, incoming) => {
    if (!incoming.takesEvents)
      throw new LedgerError("invalid", "events/stream needs Accept: text/event-stream.");
    const _meta = { [SUBSCRIPTION_ID_META_KEY]: incoming.id };
    const over = new AbortController();
    const signal = AbortSignal.any([incoming.signal, over.signal]);
    let isOpen = false;
    const hasChanged = (): Promise<boolean> => this.#hasChanged(incoming);

    return new Promise<object>((resolve, reject) => {
      // Opened with the first notification, so that a refusal is a plain response.
      async function notify(notification: object): Promise<void> {
        // End the stream if the caller's access changed. The client reconnects with its cursor.
        if (isOpen && (await hasChanged())) return resolve({ _meta });
        const stream = incoming.stream();
        const end = (): void => {
          // After a shutdown or an expiry the client comes back with its cursor, and a new token.
          const hasExpired = Date.now() >= (incoming.expiresAt ?? Number.POSITIVE_INFINITY);
          if (!isOutage(stream.signal.reason) && !hasExpired) {
            const error = errorOf("forbidden", "Forbidden", { reason: "The token was revoked" });
            stream.send({ method: EVENTS_TERMINATED_NOTIFICATION, params: { error, _meta } });
          }
          resolve({ _meta });
        };
        if (stream.signal.aborted) return resolve({ _meta });
        if (!isOpen) stream.signal.addEventListener("abort", end);
        isOpen = true;
        stream.send(notification);
        await stream.caughtUp();
      }
      this.#read("events/stream", params, { ...incoming, signal }, notify).then(
        () => resolve({ _meta }),
        (error: unknown) => (isOpen && isOutage(error) ? resolve({ _meta }) : reject(error)),
      );
    }).finally(() => over.abort());
  };

  readonly subscribe: Method = async (given, incoming) => {
    const { feed, subscriptions, webhooks } = this.events;
    const early = subscribeParams.safeParse(given).data;
    const from = early?.cursor == null ? undefined : parseCursor(early.cursor);
    if (early) this.#checkUrl(early.delivery.url);
    // Taken first, so that nothing is missed while the URL is verified.
    const start = from ?? (await feed.present());
    const verified = await this.#change("events/subscribe", given, incoming);

    const { name, arguments: args = {}, maxAgeMs } = given as SubscribeEventsRequestParams;
    const interest = { ...this.#listenerOf(incoming), event: name, arguments: args } as Interest;
    const notBefore =
      from && maxAgeMs !== undefined ? new Date(Math.max(Date.now() - maxAgeMs, 0)) : null;
    const apiKeyId = (this.service.auth.required && keyIdOf(incoming.token ?? "")) || null;
    const isUnchecked = this.service.auth.required && !apiKeyId;
    const expiresAt = new Date(
      Math.min(
        Date.parse(verified.refreshBefore as string),
        incoming.expiresAt ?? (isUnchecked ? Date.now() + UNCHECKED_GRANT_MS : Infinity),
      ),
    );
    const { cursor, isNew, hasGap, ...status } = await subscriptions.grant(verified.id as string, {
      scopes: interest.scopes,
      apiKeyId,
      expiresAt,
      notBefore,
      cursor: formatCursor(start),
    });
    webhooks.wake();

    const granted = { id: verified.id, refreshBefore: expiresAt.toISOString(), cursor };
    if (isNew) {
      const page = from && (await feed.read(from));
      const skips = page?.events.some(
        (each) => concerns(interest, each) && isSkipped(each, notBefore),
      );
      return { ...granted, truncated: Boolean(page?.truncated || skips) };
    }
    const { lastDeliveryAt, lastError, failedSince } = status;
    const deliveryStatus = {
      active: true,
      lastDeliveryAt,
      lastError,
      ...(failedSince && { failedSince }),
    };
    return { ...granted, truncated: hasGap, deliveryStatus };
  };

  readonly unsubscribe: Method = (params, incoming) =>
    this.#change("events/unsubscribe", params, incoming);

  /** The SDK checks this too, but its message names an SDK option instead of our setting. */
  #checkUrl(text: string): void {
    const url = URL.canParse(text) ? new URL(text) : undefined;
    const { webhookOrigins } = this.service.settings;
    if (url && (url.protocol === "https:" || webhookOrigins.includes(url.origin))) return;
    throw new LedgerError("invalid", `delivery.url must be an https URL, ${UNLESS_LISTED}.`);
  }

  /** With authentication off, the one owner may answer every approval, and so hears of each. */
  #listenerOf({ caller }: McpRequest): Pick<Interest, "owner" | "scopes"> {
    return { owner: caller.owner, scopes: this.service.auth.required ? caller.scopes : null };
  }

  /** `verifyToken` may give a token another owner or other scopes. `Streams` sees to revocation. */
  async #hasChanged({ token, caller }: McpRequest): Promise<boolean> {
    const now = (await this.service.auth.identify(token).catch(() => undefined))?.caller ?? caller;
    const textOf = ({ owner, scopes }: Caller): string => [owner, ...scopes.toSorted()].join("\n");
    return textOf(now) !== textOf(caller);
  }

  #read(
    method: string,
    params: unknown,
    incoming: McpRequest,
    notify?: (notification: object) => Promise<void>,
  ): Promise<object> {
    const { id, signal } = incoming;
    const principal = JSON.stringify(this.#listenerOf(incoming));
    return this.#reader({ id, method, params, principal, signal, notify });
  }

  async #change(method: string, params: unknown, incoming: McpRequest): ReturnType<Relay> {
    if (!this.events.key.canEncrypt) {
      const message = `Webhooks are off, since their secrets could not be encrypted. ${SET_SECRET_KEY}`;
      throw new RpcError(
        errorOf("unsupported", message, { feature: "deliveryMode", value: "webhook" }),
      );
    }
    const { id, signal, caller } = incoming;
    try {
      return await this.#subscriber({ id, method, params, principal: caller.owner, signal });
    } catch (thrown) {
      const error = thrown instanceof RpcError ? thrown.error : undefined;
      if (!error || Object(error.data).reason !== "connection_refused") throw thrown;
      const message = `${error.message}. A private address is refused, ${UNLESS_LISTED}.`;
      throw new RpcError({ ...error, message });
    }
  }
}

function errorOf(kind: EventsErrorKind, message: string, data: Record<string, unknown>): TaskError {
  return { code: new EventsError(kind, message).code, message, data };
}
