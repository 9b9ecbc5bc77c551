// Matches what a server writes to the requests that await it, so that each gets an answer or fails.
import { randomInt } from "node:crypto";
import {
  INTERNAL_ERROR,
  type JSONRPCMessage,
  ProtocolError,
  type RequestId,
} from "@modelcontextprotocol/client";
import { type Answer, type Reading, readAmongText, readWhole } from "./mend.js";

// A message found among other text may be a log of the real one, so it is held for this long.
const DOUBT_MS = 500;
// Long enough to hold any secret whole, which is masked before the text is cut for a task.
const QUOTED_CHARS = 65_536;
const UNREADABLE = Symbol("unreadable");
const NO_MESSAGE = Symbol("no message");

/** The server has replied, but what it meant is unknown. */
export function isUnreadable(error: unknown): boolean {
  return (error instanceof ProtocolError && error.data === UNREADABLE) || isNoMessage(error);
}

/** What came was not JSON-RPC at all, and may be a proxy's page. */
export function isNoMessage(error: unknown): boolean {
  return error instanceof ProtocolError && error.data === NO_MESSAGE;
}

export class Inbox {
  // Ids start at a random number, so that one in a log line, or in a session that another process
  // began, is not taken for ours.
  readonly #firstId = randomInt(1e6, 1e9);
  #nextId = this.#firstId;
  /** The client's id of each request that awaits a reply, by its id on the wire. */
  readonly #pending = new Map<RequestId, RequestId>();
  readonly #doubts = new Map<string, { timer: NodeJS.Timeout; act(): void }>();
  /** Replies that name no request, and the requests that they could be for. */
  #nameless: { texts: string[]; suspects: Set<RequestId>; isPrivate: boolean } | undefined;
  /** Notifications that the server may not have read yet. Some servers reply to those. */
  #notified = { count: 0, beforeId: 0 };
  #repliesToNotifications = false;
  #hasCancelled = false;
  #lastRequest: RequestId | undefined;

  constructor(private readonly deliver: (message: JSONRPCMessage) => void) {}

  /** Returns the message as it goes on the wire. `wireId` is that of a request sent earlier. */
  sending(message: JSONRPCMessage, wireId?: RequestId): JSONRPCMessage {
    if (!("method" in message)) return message;
    if ("id" in message && typeof message.id === "number") {
      const id = wireId ?? this.#nextId++;
      this.#pending.set(id, message.id);
      return { ...message, id };
    }
    // The SDK's version probe and subscriptions have strings for ids, and their own time-outs.
    if ("id" in message) this.#pending.set(message.id, message.id);
    const isCancel = message.method === "notifications/cancelled";
    // The handshake has shown whether this server replies to notifications.
    if (!isCancel || this.#repliesToNotifications)
      this.#notified = { count: this.#notified.count + 1, beforeId: this.#nextId };
    if (!isCancel) return message;
    const [requestId] = [...this.#pending].find(([, id]) => id === message.params?.requestId) ?? [];
    if (requestId === undefined) return message;
    this.#hasCancelled = true;
    this.forget(requestId);
    return { ...message, params: { ...message.params, requestId } };
  }

  awaits(wireId: RequestId): boolean {
    return this.#pending.has(wireId);
  }

  forget(wireId: RequestId): void {
    this.#pending.delete(wireId);
    this.#nameless?.suspects.delete(wireId);
    this.#settleNameless();
  }

  /** Reads from a channel that all requests share. Returns false if the text was not just messages. */
  read(text: string): boolean {
    const whole = readWhole(text);
    for (const reading of whole ?? readAmongText(text)) {
      const key = this.#keyOf(reading);
      if (whole || key === undefined) {
        clearTimeout(this.#doubts.get(key ?? "")?.timer);
        this.#doubts.delete(key ?? "");
        if (whole || reading.kind === "reply") this.#take(reading, text);
      } else if (!this.#doubts.has(key)) {
        const act = (): void => {
          this.#doubts.delete(key);
          this.#take(reading, text);
        };
        this.#doubts.set(key, { act, timer: setTimeout(act, DOUBT_MS) });
      }
    }
    return Boolean(whole?.length && whole.every((each) => each.kind === "message" || each.answer));
  }

  /** Reads from the response to one request. Returns false if the text held no message. */
  readFor(wireId: RequestId, text: string): boolean {
    const readings = readWhole(text) ?? readAmongText(text);
    for (const reading of readings) {
      if (reading.kind === "message" || this.#find(reading.id) !== undefined)
        this.#take(reading, text);
      else if (reading.id === undefined) this.#answer(wireId, reading.answer, text);
      // A server that mixes up its streams may have sent another owner's result.
      else this.#answer(wireId, undefined, undefined);
    }
    return readings.length > 0;
  }

  /** Fails a request whose response has ended with only this text. */
  reject(wireId: RequestId, text: string): void {
    this.#answer(wireId, undefined, text, NO_MESSAGE);
  }

  /** No more output will come, so the held messages are delivered. */
  end(): void {
    for (const { timer, act } of [...this.#doubts.values()]) {
      clearTimeout(timer);
      act();
    }
  }

  /** The key by which a later line can replace this one. Undefined if nothing waits for it. */
  #keyOf(reading: Reading): string | undefined {
    if (reading.kind === "reply") {
      const id = this.#find(reading.id);
      return id === undefined ? undefined : `reply ${id}`;
    }
    const { id } = reading.message;
    const isEcho = id === undefined || id === this.#lastRequest || this.#wasSent(id);
    return isEcho ? undefined : `request ${id}`;
  }

  #find(id: RequestId | undefined): RequestId | undefined {
    return [id, Number(id)].find((each) => each !== undefined && this.#pending.has(each));
  }

  #wasSent(id: RequestId | undefined): boolean {
    return Number(id) >= this.#firstId && Number(id) < this.#nextId;
  }

  #take(reading: Reading, text: string): void {
    if (reading.kind === "message") {
      this.#lastRequest = reading.message.id ?? this.#lastRequest;
      this.deliver(reading.message);
      return;
    }
    const wireId = this.#find(reading.id);
    if (wireId !== undefined) this.#answer(wireId, reading.answer, text);
    else if (reading.id === undefined) this.#takeNameless(reading.answer, text);
  }

  #takeNameless(answer: Answer | undefined, text: string): void {
    const isEmpty = answer && ("error" in answer || Object.keys(answer.result).length === 0);
    if (isEmpty && this.#notified.count > 0) {
      this.#notified.count--;
      this.#repliesToNotifications = true;
      return;
    }
    this.#nameless ??= { texts: [], suspects: new Set(), isPrivate: this.#hasCancelled };
    this.#nameless.texts.push(text);
    for (const id of this.#pending.keys())
      if (typeof id === "number") this.#nameless.suspects.add(id);
    this.#settleNameless();
  }

  /** Once the other requests have their replies, the replies with no id belong to the rest. */
  #settleNameless(): void {
    if (!this.#nameless || this.#nameless.suspects.size > this.#nameless.texts.length) return;
    const { suspects, texts, isPrivate } = this.#nameless;
    this.#nameless = undefined;
    // A reply that could be another call's is not shown to this one's owner.
    const text = texts.length === 1 && !isPrivate ? texts[0] : undefined;
    for (const id of suspects) this.#answer(id, undefined, text);
  }

  #answer(
    wireId: RequestId,
    answer: Answer | undefined,
    text: string | undefined,
    data: symbol = UNREADABLE,
  ): void {
    const id = this.#pending.get(wireId);
    if (id === undefined) return;
    if (Number(wireId) >= this.#notified.beforeId) this.#notified.count = 0;
    const message = text
      ? `Its reply cannot be read: ${text.slice(0, QUOTED_CHARS)}`
      : "Its reply cannot be read: it is empty, or does not name this call";
    const error = { code: INTERNAL_ERROR, message, data };
    this.#pending.delete(wireId);
    this.deliver({ jsonrpc: "2.0", id, ...(answer ?? { error }) });
    this.forget(wireId);
  }
}
