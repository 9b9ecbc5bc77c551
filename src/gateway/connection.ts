// The official client, connected to one server, for as long as that connection lasts.
import { setTimeout as delay } from "node:timers/promises";
import { Client, RELATED_TASK_META_KEY } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { z } from "zod";
import { formIn } from "../questions/link.js";
import { never } from "../queue/attempt.js";
import type { Progress } from "../tools/context.js";
import { LONGEST_TIMER_MS } from "../units.js";
import { VERSION } from "../version.js";
import type { Reach } from "./file/entry.js";
import { isProbeFailure, type Mode, negotiate } from "./negotiate.js";
import { type Call, enclosingCall, OpenCalls } from "./open-calls.js";
import { allPages } from "./pages.js";
import { troubleText } from "./reply.js";
import { Roots } from "./roots.js";
import { ChildTransport } from "./transports/child.js";
import { isPassing, statusOf } from "./transports/exchange.js";
import { SseTransport } from "./transports/sse.js";
import { type Position, type Session, StreamableTransport } from "./transports/streamable.js";
import { UnsentError } from "./transports/unsent.js";

export const LISTS = ["tools", "resources", "prompts"] as const;
export type List = (typeof LISTS)[number];

/** The transport and protocol that a server has been found to speak. */
export interface Dialect {
  sse: boolean;
  mode: Mode;
}

interface ConnectionEvents {
  stderr(text: string): void;
  /** Output on the message channel that is not JSON-RPC. */
  stray(text: string): void;
  /** The server has sent a message. */
  heard(): void;
  /** A ping got no answer. `cause` is undefined if it timed out. */
  silent(cause: unknown): void;
  changed(list: List): void;
}

/** Passes a result through unchanged. The SDK's own schemas would drop unknown fields. */
export const anyResult = z.looseObject({});

// npx and uvx may first have to download the server.
const START_MS = 300_000;
// Some 2025 servers never answer an unknown method, such as the version probe.
const STDIO_PROBE_MS = 3000;
const HTTP_PROBE_MS = 20_000;
const CHECK_MS = 10_000;
// Servers offer their tools' views only to a client that declares MCP Apps.
const APPS = { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } };

export class Connection {
  readonly tasks = new TasksClientExtension();
  readonly calls: OpenCalls;
  /** The calls that a 2025 server runs as tasks of its own, by their id there. */
  readonly serverTasks = new Map<string, Call>();
  /** The calls that another worker could go on with. While there are any, the session must stay. */
  readonly bookmarked: Set<Call>;
  readonly client: Client;
  readonly roots: Roots;
  isClosed = false;
  /** Resolves with the cause once no new request should be sent. */
  readonly lost: Promise<unknown>;
  readonly lose: (cause: unknown) => void;
  readonly #transport: ChildTransport | SseTransport | StreamableTransport;
  #listening = false;
  #heard = 0;
  #checking: Promise<boolean> | undefined;

  /** `signal` gives up on a server that is still starting. */
  static open(
    reach: Reach,
    events: ConnectionEvents,
    signal: AbortSignal,
    known?: Dialect,
  ): Promise<Connection> {
    const attempt = (tried: Reach, mode: Mode): Promise<Connection> =>
      new Connection(tried, events, mode).#connect(signal);
    return known ? attempt({ ...reach, sse: known.sse }, known.mode) : negotiate(reach, attempt);
  }

  /** `joins` is a session that an earlier connection began. */
  private constructor(
    private readonly reach: Reach,
    private readonly events: ConnectionEvents,
    mode: Mode,
    private readonly joins?: { session: Session; beside: Connection },
  ) {
    const overHttp = "url" in reach;
    this.calls = joins?.beside.calls ?? new OpenCalls();
    this.bookmarked = joins?.beside.bookmarked ?? new Set();
    if (!overHttp) this.#transport = new ChildTransport(reach, events);
    else if (reach.sse) this.#transport = new SseTransport(reach, events.stray);
    else
      this.#transport = new StreamableTransport(reach, joins?.session, (error) =>
        enclosingCall.getStore()?.tell?.(troubleText(error)),
      );
    const timeoutMs = overHttp ? HTTP_PROBE_MS : mode === "auto" ? STDIO_PROBE_MS : START_MS;
    // No sampling: a task outlasts the client that could do it.
    this.client = new Client(
      { name: "taskledger", version: VERSION },
      {
        capabilities: { elicitation: { form: {}, url: {} }, extensions: APPS },
        extensions: [this.tasks],
        inputRequired: { autoFulfill: false },
        versionNegotiation: { mode, probe: { timeoutMs } },
      },
    );
    this.roots = new Roots(reach);
    this.roots.offerThrough(this.client);
    let lose: (cause: unknown) => void = () => {};
    this.lost = new Promise((resolve) => {
      lose = resolve;
    });
    this.lose = lose;
    this.client.onclose = () => {
      this.isClosed = true;
      this.lose(this.ending ?? new Error("The connection closed"));
    };

    for (const list of LISTS)
      this.client.setNotificationHandler(`notifications/${list}/list_changed`, () =>
        events.changed(list),
      );
    this.client.setRequestHandler("elicitation/create", async ({ params }, { mcpReq }) => {
      const taskId = params._meta?.[RELATED_TASK_META_KEY]?.taskId;
      const known =
        this.serverTasks.get(String(taskId)) ?? (overHttp ? enclosingCall.getStore() : undefined);
      const form = formIn(params);
      if (!form) throw new Error("Only a link to an http or https page is passed on.");
      const question = { key: mcpReq.id, form };
      const answer = await this.calls.route(question, mcpReq.signal, known);
      // The question of a call that was left for another worker stays open for it.
      const wasLeft = known && !this.calls.has(known) && this.bookmarked.has(known);
      return wasLeft ? never() : (answer as never);
    });
  }

  /** Why the server's process or stream is gone, if it is. */
  get ending(): Error | undefined {
    return this.#transport instanceof StreamableTransport ? undefined : this.#transport.ending;
  }

  /** Only on Streamable HTTP, where a call can outlast the connection that sent it. */
  get session(): Session | undefined {
    return this.#transport instanceof StreamableTransport ? this.#transport.session : undefined;
  }

  get dialect(): Dialect {
    const pin = this.client.getNegotiatedProtocolVersion() as string;
    return { sse: this.#transport instanceof SseTransport, mode: this.is2026 ? { pin } : "legacy" };
  }

  get is2026(): boolean {
    return this.client.getProtocolEra() === "modern";
  }

  offers(what: List | "completions"): boolean {
    return this.client.getServerCapabilities()?.[what] !== undefined;
  }

  /** All pages of a list, whose items are under `key`. */
  list(method: string, key: string, timeout: number): Promise<unknown[]> {
    return allPages(this.client, method, key, timeout);
  }

  /** A 2026 server sends list changes only on an open subscription. */
  async listen(): Promise<void> {
    const offered = this.client.getServerCapabilities() ?? {};
    const changing = LISTS.filter((list) => offered[list]?.listChanged);
    if (!this.is2026 || this.#listening || changing.length === 0) return;
    this.#listening = true;
    const wanted = Object.fromEntries(changing.map((list) => [`${list}ListChanged`, true]));
    await this.client.listen(wanted).then(
      ({ closed }) => closed,
      () => {},
    );
    this.#listening = false;
  }

  /** Opens a connection to an earlier session, for one call. Undefined if this one will do. */
  async rejoin(
    session: Session | undefined,
    progress: (report: Progress) => void,
  ): Promise<Connection | undefined> {
    const own = this.session;
    if (!own || !session?.sessionId || session.sessionId === own.sessionId) return undefined;
    const joined = new Connection(this.reach, this.events, "legacy", { session, beside: this });
    // Its progress comes under the token of the request that began it.
    joined.client.setNotificationHandler("notifications/progress", ({ params }) =>
      progress(params),
    );
    await joined.client.connect(joined.#transport);
    return joined;
  }

  /** Stops reading a call's stream, and lets the server go on with the call. */
  leave({ requestId }: Position): void {
    if (this.#transport instanceof StreamableTransport) this.#transport.leave(requestId);
  }

  /** Whether the server answers on this connection. If it never will again, marks that as lost. */
  check(): Promise<boolean> {
    this.#checking ??= this.#ping().finally(() => {
      this.#checking = undefined;
    });
    return this.#checking;
  }

  async close(): Promise<void> {
    if (this.#transport instanceof StreamableTransport) {
      const endsSession = !this.joins && this.bookmarked.size === 0;
      await this.#transport.finish(endsSession);
    }
    await this.#transport.close();
  }

  async #ping(): Promise<boolean> {
    const heard = this.#heard;
    // With a time-out the SDK would cancel it, and some servers crash on a cancel.
    const options = { timeout: LONGEST_TIMER_MS };
    const error = await Promise.race([
      (this.is2026 ? this.client.discover(options) : this.client.ping(options)).catch((e) => e),
      delay(CHECK_MS, undefined, { ref: false }),
    ]);
    if (error instanceof UnsentError || !isPassing(error)) this.lose(error);
    else if (this.#heard > heard || statusOf(error) === 429) return true;
    else if (!this.isClosed) this.events.silent(error);
    return false;
  }

  async #connect(signal: AbortSignal): Promise<Connection> {
    signal.throwIfAborted();
    const abandon = (): void => void this.#transport.close();
    // The SDK's time-out does not cover a stream that never says where to post.
    const timer = setTimeout(abandon, START_MS + CHECK_MS);
    signal.addEventListener("abort", abandon);
    try {
      await this.client.connect(this.#transport, { timeout: START_MS });
      const take = this.#transport.onmessage;
      this.#transport.onmessage = (message) => {
        this.#heard++;
        this.events.heard();
        take?.(message);
      };
      return this;
    } catch (error) {
      const cause = isProbeFailure(error) ? error : (this.ending ?? error);
      await this.#transport.close();
      // A write can fail before we see the process exit, and the exit is the better explanation.
      throw cause instanceof UnsentError ? (this.ending ?? cause) : cause;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abandon);
    }
  }
}
