import { setMaxListeners } from "node:events";
import type { RequestId } from "@modelcontextprotocol/sdk/types.js";
import type { Auth } from "../auth/auth.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { LedgerError } from "../task/errors.js";
import type { Caller } from "../task/task.js";
import { INVALID_REQUEST } from "./rpc.js";

export interface Access {
  request: Request;
  caller: Caller;
  token: string | undefined;
}

const CHECK_MS = 1500;
// Inside the 30 and 60 seconds after which proxies drop a quiet connection.
const KEEP_ALIVE_MS = 10_000;
const encoder = new TextEncoder();
const KEEP_ALIVE = encoder.encode(": keep-alive\n\n");

/** One response of server-sent events. */
export class Stream {
  readonly response: Response;
  readonly #stop = new AbortController();
  /** Aborts when the stream has closed, or the server is stopping and wants its last message. */
  readonly signal = this.#stop.signal;
  #body: ReadableStreamDefaultController<Uint8Array> | undefined;
  #unreadKeepAlives = 0;

  constructor(
    readonly access: Access,
    private readonly requestId: RequestId | undefined,
    private readonly onClose: () => void,
  ) {
    const body = new ReadableStream<Uint8Array>({
      start: (controller) => {
        this.#body = controller;
        // So that the headers go out now.
        controller.enqueue(KEEP_ALIVE);
      },
      pull: () => {
        this.#unreadKeepAlives = 0;
      },
      cancel: () => this.#release(),
    });
    // One listener for each task that it carries.
    setMaxListeners(0, this.signal);
    this.response = new Response(body, {
      headers: {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-transform",
        "x-accel-buffering": "no",
      },
    });
  }

  send(message: object): void {
    const data = JSON.stringify({ jsonrpc: "2.0", ...message });
    this.#body?.enqueue(encoder.encode(`event: message\ndata: ${data}\n\n`));
  }

  close(): void {
    this.#body?.close();
    this.#release();
  }

  /** Also ends a stream that nobody reads, as when its client left before the headers went out. */
  keepAlive(): void {
    if (++this.#unreadKeepAlives > 3) this.close();
    this.#body?.enqueue(KEEP_ALIVE);
  }

  revoke(): void {
    const error = { code: INVALID_REQUEST, message: "The token has expired or was revoked." };
    if (this.requestId !== undefined) this.send({ id: this.requestId, error });
    this.close();
  }

  interrupt(): void {
    this.#stop.abort(
      new LedgerError("unavailable", "This server is stopping. The task goes on: ask again."),
    );
  }

  #release(): void {
    if (!this.#body) return;
    this.#body = undefined;
    this.onClose();
    this.interrupt();
  }
}

/** A process's open streams. One timer keeps them all alive and checks their credentials. */
export class Streams {
  readonly #byOwner = new Map<string, Set<Stream>>();
  readonly #timers: Periodic[];
  #stopped = false;

  constructor(
    private readonly auth: Auth,
    private readonly maxPerOwner: number,
    log: Log,
  ) {
    this.#timers = [
      new Periodic(KEEP_ALIVE_MS, log, async () => {
        for (const stream of this.all()) stream.keepAlive();
      }),
      new Periodic(CHECK_MS, log, () => this.#checkCredentials()),
    ];
  }

  get count(): number {
    return [...this.#byOwner.values()].reduce((sum, owned) => sum + owned.size, 0);
  }

  open(access: Access, requestId?: RequestId): Stream {
    const { owner } = access.caller;
    const owned = this.#byOwner.get(owner) ?? new Set();
    if (owned.size >= this.maxPerOwner) {
      throw new LedgerError(
        "limit",
        `You have reached the limit of ${this.maxPerOwner} open streams. Close one, or poll with tasks/get.`,
      );
    }
    const stream = new Stream(access, requestId, () => {
      if (owned.delete(stream) && owned.size === 0) this.#byOwner.delete(owner);
    });
    this.#byOwner.set(owner, owned.add(stream));
    if (this.#stopped) stream.interrupt();
    return stream;
  }

  all(): Stream[] {
    return [...this.#byOwner.values()].flatMap((owned) => [...owned]);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    for (const stream of this.all()) stream.interrupt();
    await Promise.all(this.#timers.map((timer) => timer.stop()));
  }

  async #checkCredentials(): Promise<void> {
    if (!this.auth.required) return;
    // Settled, not all: where validity cannot be told, the stream stays.
    await Promise.allSettled(
      this.all().map(async (stream) => {
        if (!(await this.auth.identify(stream.access.token))) stream.revoke();
      }),
    );
  }
}
