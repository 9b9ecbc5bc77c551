// Streamable HTTP. Each request ends with its response, unless that is a stream that can be resumed.
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import {
  type JSONRPCMessage,
  type RequestId,
  StreamableHTTPClientTransport,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import type { Address } from "../file/entry.js";
import {
  exchange,
  exchangeFetch,
  isEventStream,
  isPassing,
  pauseAskedBy,
  readEvents,
} from "./exchange.js";
import { Inbox } from "./inbox.js";
import { insist, saysGone } from "./patience.js";

export interface Session {
  sessionId?: string;
  protocolVersion?: string;
}

/** How far a request's stream has been read. As JSON, it is the SDK's resumption token. */
export interface Position {
  requestId: RequestId;
  eventId: string;
  /** The stream began with an empty event, by which a server promises that it can be resumed. */
  promised: boolean;
}

/** The server had taken the request when its stream was lost. With `at`, it may yet be resumed. */
export class StreamLostError extends Error {
  constructor(
    cause: unknown,
    readonly at?: Position,
  ) {
    super("The connection broke", { cause });
  }
}

const FINISH_MS = 1000;
const RECONNECT_MS = 1000;
const SHORTEST_RECONNECT_MS = 20;
const LONGEST_RECONNECT_MS = 60_000;
// Some servers number their events, and then accept a resumption on which they never send.
const UNPROMISED_MS = 600_000;

export class StreamableTransport implements Transport {
  onclose?: Transport["onclose"];
  onmessage?: Transport["onmessage"];
  readonly hasPerRequestStream = true;
  readonly #sdk: StreamableHTTPClientTransport;
  readonly #inbox = new Inbox((message) => this.onmessage?.(message));
  /** Aborts each exchange that is under way. Requests are under their ids. */
  readonly #open = new Map<RequestId | symbol, AbortController>();
  readonly #telling = new Set<Promise<void>>();
  #reconnectMs = RECONNECT_MS;
  /** Resolves when the stream for the server's own messages has next ended. */
  #listening: Promise<unknown> | undefined;
  #closed = false;

  /** `onTrouble` hears why a stream cannot be resumed, and gets nothing once it has been. */
  constructor(
    address: Address,
    session: Session | undefined,
    private readonly onTrouble: (error?: unknown) => void,
  ) {
    const { url, headers } = address;
    const options = { ...session, requestInit: { headers }, fetch: exchangeFetch(address) };
    this.#sdk = new StreamableHTTPClientTransport(url, options);
    // In place of a 2026 server's HTTP 400, the SDK gives the error in its body.
    this.#sdk.onmessage = (message) => this.#inbox.read(JSON.stringify(message));
  }

  get sessionId(): string | undefined {
    return this.#sdk.sessionId;
  }

  get session(): Session {
    return { sessionId: this.sessionId, protocolVersion: this.#sdk.protocolVersion };
  }

  start(): Promise<void> {
    return this.#sdk.start();
  }

  setProtocolVersion(version: string): void {
    this.#sdk.setProtocolVersion(version);
  }

  async send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if (!("method" in message && "id" in message)) {
      const told = this.#tell(this.#inbox.sending(message));
      this.#telling.add(told);
      return told.finally(() => this.#telling.delete(told));
    }
    const from: Position | undefined = JSON.parse(options.resumptionToken ?? "null") ?? undefined;
    const sent = this.#inbox.sending(message, from?.requestId) as typeof message;
    const abort = (): void => this.leave(sent.id);
    options.requestSignal?.addEventListener("abort", abort);
    try {
      await this.#abortable(sent.id, (signal) => this.#request(sent, from, signal, options));
    } catch (error) {
      if (this.#inbox.awaits(sent.id) && !options.requestSignal?.aborted) throw error;
    } finally {
      options.requestSignal?.removeEventListener("abort", abort);
      this.#inbox.forget(sent.id);
    }
  }

  /** Stops reading a request's response. A 2025 server goes on with the request. */
  leave(requestId: RequestId): void {
    this.#open.get(requestId)?.abort();
  }

  /** Gives cancels that are on their way a moment to arrive, and then may end the session. */
  async finish(endsSession: boolean): Promise<void> {
    const signal = AbortSignal.timeout(FINISH_MS);
    await Promise.race([Promise.allSettled(this.#telling), once(signal, "abort")]);
    if (endsSession && this.sessionId)
      await exchange(() => this.#sdk.terminateSession(), signal).catch(() => {});
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.onclose?.();
    for (const controller of this.#open.values()) controller.abort();
    await this.#sdk.close();
  }

  async #abortable(
    key: RequestId | symbol,
    work: (signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const controller = new AbortController();
    if (this.#closed) controller.abort();
    this.#open.set(key, controller);
    await work(controller.signal).finally(() => this.#open.delete(key));
  }

  /** Sends a notification, or an answer. A lost answer would leave its call waiting, so it is retried. */
  async #tell(message: JSONRPCMessage): Promise<void> {
    const { method, params } = message as { method?: string; params?: { requestId: RequestId } };
    await this.#abortable(Symbol(), async (signal) => {
      const post = (): Promise<Response> => exchange(() => this.#sdk.send(message), signal);
      const response = await (method ? post() : insist(post, signal));
      await response.body?.cancel();
    }).finally(() => method === "notifications/cancelled" && this.leave(params?.requestId ?? ""));
    if (method === "notifications/initialized")
      this.#abortable(Symbol(), (signal) => this.#listen(signal)).catch(() => {});
  }

  async #request(
    request: JSONRPCMessage & { id: RequestId },
    from: Position | undefined,
    signal: AbortSignal,
    { headers, onresumptiontoken, onRequestStreamEnd }: TransportSendOptions,
  ): Promise<void> {
    const { id } = request;
    let at = from;
    let unread: string | undefined;
    const read = (response: Response): Promise<void> =>
      this.#readEvents(response, (data, eventId) => {
        if (data && !this.#inbox.readFor(id, data)) unread = data;
        // Some servers leave the stream open. The delay lets the rest end it, so the socket is
        // reused.
        if (!this.#inbox.awaits(id))
          return void setTimeout(() => this.leave(id), FINISH_MS).unref();
        if (!eventId) return;
        at = { requestId: id, eventId, promised: at?.promised ?? !data };
        onresumptiontoken?.(JSON.stringify(at));
      });

    if (!from) {
      const response = await exchange(() => this.#sdk.send(request, { headers }), signal);
      if (isEventStream(response)) {
        await read(response);
      } else {
        unread = await response.text();
        this.#inbox.readFor(id, unread);
        // Against the spec, some servers accept a request and answer on their own stream.
        if (response.status === 202 && this.#inbox.awaits(id))
          await Promise.race([
            this.#listening,
            delay(UNPROMISED_MS, undefined, { signal, ref: false }),
          ]);
      }
    }
    for (let isFirst = Boolean(from); at && this.#inbox.awaits(id); isFirst = false) {
      if (!isFirst) await delay(this.#reconnectMs, undefined, { signal });
      const { eventId, promised } = at;
      const limit = promised
        ? undefined
        : setTimeout(() => at?.eventId === eventId && this.leave(id), UNPROMISED_MS);
      try {
        let hasFailed = false;
        const response = await insist(
          () => this.#get(eventId, signal),
          signal,
          (error) => {
            hasFailed = true;
            this.onTrouble(error);
          },
        );
        if (hasFailed) this.onTrouble();
        await read(response);
      } catch (error) {
        throw new StreamLostError(error, saysGone(error) || signal.aborted ? undefined : at);
      } finally {
        clearTimeout(limit);
      }
    }
    if (!this.#inbox.awaits(id) || signal.aborted) return signal.throwIfAborted();
    if (onRequestStreamEnd) onRequestStreamEnd();
    else if (unread !== undefined) this.#inbox.reject(id, unread);
    else throw new StreamLostError(undefined);
  }

  /** Keeps the stream open on which a 2025 server sends what belongs to no request. */
  async #listen(signal: AbortSignal): Promise<void> {
    let lastEventId = "";
    for (;;) {
      const listening = this.#get(lastEventId, signal).then((response) =>
        this.#readEvents(response, (data, eventId) => {
          lastEventId = eventId ?? lastEventId;
          if (data) this.#inbox.read(data);
        }),
      );
      const ended = listening.catch((error: unknown) => error);
      this.#listening = ended;
      const error = await ended;
      if (!isPassing(error)) {
        if (!lastEventId) return;
        lastEventId = "";
      }
      await delay(Math.max(this.#reconnectMs, RECONNECT_MS, pauseAskedBy(error)), undefined, {
        signal,
      });
    }
  }

  #get(lastEventId: string, signal: AbortSignal): Promise<Response> {
    const noStream = (): Response => new Response(null, { status: 405 });
    return exchange(() => this.#sdk.resumeStream(lastEventId), signal, noStream);
  }

  /** A broken connection counts as the stream's end. */
  #readEvents(response: Response, take: (data: string, eventId?: string) => void): Promise<void> {
    return readEvents(
      response,
      ({ event = "message", data, id }) => {
        if (event === "message") take(data, id);
        // A server of the older transport, which takes any request for the start of a session.
        else if (event === "endpoint") take('{"jsonrpc":"2.0","event":"endpoint"}');
      },
      (ms) => {
        this.#reconnectMs = Math.min(Math.max(ms, SHORTEST_RECONNECT_MS), LONGEST_RECONNECT_MS);
      },
    ).catch(() => {});
  }
}
