import { setMaxListeners } from "node:events";
import { LedgerError } from "../errors.js";

// Messages are sent in pieces, so that a slow reader of a large one does not look stalled.
const PIECE_BYTES = 64 * 1024;
// Above what one subscriptions/listen can have. Past it the oldest update is dropped, and the
// client gets it by polling.
const MAX_HELD_TOPICS = 2000;
const MAX_UNREAD_KEEP_ALIVES = 6;

const encoder = new TextEncoder();
const KEEP_ALIVE = encoder.encode(": keep-alive\n\n");

/**
 * One response of server-sent events, with backpressure. Use `update` for unbounded updates, and
 * await `caughtUp` before making each of many large messages.
 */
export class Stream {
  readonly response: Response;
  readonly #stop = new AbortController();
  /** Aborts when the stream has closed, or when it is time to send the last message. */
  readonly signal = this.#stop.signal;
  #body: ReadableStreamDefaultController<Uint8Array> | undefined;
  #unread: Uint8Array[] = [];
  #unreadBytes = 0;
  readonly #held = new Map<unknown, object>();
  readonly #waiting: (() => void)[] = [];
  #readerWaits = false;
  #unreadKeepAlives = 0;
  #closed = false;

  /** `onGone` is called once the stream has ended and its buffer is read or dropped. */
  constructor(private readonly onGone: () => void) {
    const body = new ReadableStream<Uint8Array>(
      {
        start: (controller) => {
          this.#body = controller;
        },
        pull: () => {
          this.#readerWaits = true;
          this.#unreadKeepAlives = 0;
          this.#feed();
          if (!this.isBehind) this.#catchUp();
        },
        cancel: () => this.#release(),
      },
      // We buffer messages ourselves, so that we can drop them.
      { highWaterMark: 0 },
    );
    // One listener for each task that it carries.
    setMaxListeners(0, this.signal);
    this.response = new Response(body, {
      headers: {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-transform",
        "x-accel-buffering": "no",
      },
    });
    // So that the headers go out now.
    this.#write(KEEP_ALIVE);
  }

  get isBehind(): boolean {
    return this.#unreadBytes >= PIECE_BYTES;
  }

  send(message: object): void {
    this.#writeHeld();
    this.#writeMessage(message);
  }

  /** A reader that is behind gets only the newest message on each topic. */
  update(topic: unknown, message: object): void {
    this.#held.delete(topic);
    this.#held.set(topic, message);
    if (!this.isBehind) this.#writeHeld();
    else if (this.#held.size > MAX_HELD_TOPICS) this.#held.delete(this.#held.keys().next().value);
  }

  /** Also resolves when `signal` aborts. */
  async caughtUp(): Promise<void> {
    while (this.isBehind && !this.signal.aborted)
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }

  /** The reader still gets what was sent. */
  close(): void {
    this.#closed = true;
    this.interrupt();
    this.#feed();
  }

  /** Also drops a stream that nobody reads. */
  keepAlive(): void {
    if (++this.#unreadKeepAlives > MAX_UNREAD_KEEP_ALIVES) {
      this.#body?.close();
      this.#release();
    } else if (this.#unread.length === 0) {
      this.#write(KEEP_ALIVE);
    }
  }

  interrupt(reason?: LedgerError): void {
    if (this.signal.aborted) return;
    this.#stop.abort(
      reason ??
        new LedgerError("unavailable", "This server is stopping. The task goes on: ask again."),
    );
    this.#catchUp();
  }

  #catchUp(): void {
    this.#writeHeld();
    for (const resume of this.#waiting.splice(0)) resume();
  }

  #writeHeld(): void {
    if (this.#held.size === 0) return;
    const messages = [...this.#held.values()];
    this.#held.clear();
    for (const message of messages) this.#writeMessage(message);
  }

  #writeMessage(message: object): void {
    const data = JSON.stringify({ jsonrpc: "2.0", ...message });
    this.#write(encoder.encode(`event: message\ndata: ${data}\n\n`));
  }

  #write(bytes: Uint8Array): void {
    if (this.#closed) return;
    for (let at = 0; at < bytes.length; at += PIECE_BYTES)
      this.#unread.push(bytes.slice(at, at + PIECE_BYTES));
    this.#unreadBytes += bytes.length;
    this.#feed();
  }

  #feed(): void {
    const piece = this.#readerWaits && this.#unread.shift();
    if (piece) {
      this.#readerWaits = false;
      this.#unreadBytes -= piece.length;
      this.#body?.enqueue(piece);
    }
    if (!this.#closed || this.#unread.length > 0) return;
    this.#body?.close();
    this.#release();
  }

  #release(): void {
    if (!this.#body) return;
    this.#body = undefined;
    this.#closed = true;
    this.#unread = [];
    this.#unreadBytes = 0;
    this.#held.clear();
    this.onGone();
    this.interrupt();
  }
}
