// The official client, connected to one server, for as long as that connection lasts.
import {
  Client,
  ProtocolError,
  RELATED_TASK_META_KEY,
  SdkError,
  SdkErrorCode,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { z } from "zod";
import type { Form } from "../task/question.js";
import { VERSION } from "../version.js";
import type { Address, Program } from "./file/entry.js";
import { type Call, enclosingCall, QuestionRouter } from "./question-router.js";
import { ChildTransport } from "./transports/child.js";
import { httpTransport } from "./transports/http.js";
import { UnsentError } from "./transports/unsent.js";

export const LISTS = ["tools", "resources", "prompts"] as const;
export type List = (typeof LISTS)[number];

interface ConnectionEvents {
  stderr(text: string): void;
  changed(list: List): void;
}

/** Passes a result through unchanged. The SDK's own schemas would drop unknown fields. */
export const anyResult = z.looseObject({});

// npx and uvx may first have to download the server.
const START_MS = 300_000;
// Some 2025 servers never answer an unknown method, such as the version probe.
const STDIO_PROBE_MS = 3000;
const HTTP_PROBE_MS = 20_000;
const MAX_PAGES = 1000;

type Mode = "auto" | "legacy" | { pin: string };

export class Connection {
  readonly tasks = new TasksClientExtension();
  readonly questions = new QuestionRouter();
  /** The calls that a 2025 server runs as tasks of its own, by their id there. */
  readonly serverTasks = new Map<string, Call>();
  readonly client: Client;
  /** Resolves with the cause once no new request should be sent. */
  readonly lost: Promise<unknown>;
  readonly lose: (cause: unknown) => void;
  readonly #transport: Transport;
  #listening = false;

  /** `signal` gives up on a server that is still starting. */
  static async open(
    reach: Program | Address,
    events: ConnectionEvents,
    signal: AbortSignal,
  ): Promise<Connection> {
    const attempt = (mode: Mode): Promise<Connection> =>
      new Connection(reach, events, mode).#connect(signal);
    if ("url" in reach) return attempt(reach.sse ? "legacy" : "auto");
    try {
      return await attempt("auto");
    } catch (error) {
      // Some 2025 servers exit at the probe, and a 2026 server may have been too slow for it.
      if (isProbeFailure(error)) return attempt("legacy");
      if (!(error instanceof ProtocolError)) throw error;
      return attempt({ pin: "2026-07-28" }).catch(() => Promise.reject(error));
    }
  }

  private constructor(reach: Program | Address, events: ConnectionEvents, mode: Mode) {
    const overHttp = "url" in reach;
    this.#transport = overHttp ? httpTransport(reach) : new ChildTransport(reach, events.stderr);
    const timeoutMs = overHttp ? HTTP_PROBE_MS : mode === "auto" ? STDIO_PROBE_MS : START_MS;
    // No sampling and no roots: they belong to one client, and all owners share this connection.
    this.client = new Client(
      { name: "taskledger", version: VERSION },
      {
        capabilities: { elicitation: { form: {} } },
        extensions: [this.tasks],
        inputRequired: { autoFulfill: false },
        versionNegotiation: { mode, probe: { timeoutMs } },
      },
    );
    let lose: (cause: unknown) => void = () => {};
    this.lost = new Promise((resolve) => {
      lose = resolve;
    });
    this.lose = lose;
    this.client.onclose = () => this.lose(this.ending ?? new Error("The connection closed"));

    for (const list of LISTS)
      this.client.setNotificationHandler(`notifications/${list}/list_changed`, () =>
        events.changed(list),
      );
    this.client.setRequestHandler("elicitation/create", async ({ params }, { mcpReq }) => {
      const taskId = params._meta?.[RELATED_TASK_META_KEY]?.taskId;
      const known =
        this.serverTasks.get(String(taskId)) ?? (overHttp ? enclosingCall.getStore() : undefined);
      return (await this.questions.route(params as Form, mcpReq.signal, known)) as never;
    });
  }

  /** Why the server's process is gone, if it is. */
  get ending(): Error | undefined {
    return this.#transport instanceof ChildTransport ? this.#transport.ending : undefined;
  }

  get is2026(): boolean {
    return this.client.getProtocolEra() === "modern";
  }

  offers(what: List | "completions"): boolean {
    return this.client.getServerCapabilities()?.[what] !== undefined;
  }

  /** All pages of a list, whose items are under `key`. */
  async list(method: string, key: string, timeout: number): Promise<unknown[]> {
    const page = z.looseObject({ nextCursor: z.string().nullish() });
    const items: unknown[][] = [];
    let cursor: string | undefined;
    do {
      if (items.length === MAX_PAGES) throw new Error(`Its ${method} has over ${MAX_PAGES} pages`);
      const result = await this.client.request({ method, params: { cursor } }, page, { timeout });
      items.push(z.array(z.unknown()).parse(result[key]));
      cursor = result.nextCursor ?? undefined;
    } while (cursor);
    return items.flat();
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

  /** Whether the server still accepts requests on this connection. If not, marks it as lost. */
  async check(): Promise<boolean> {
    try {
      const options = { timeout: HTTP_PROBE_MS };
      await (this.is2026 ? this.client.discover(options) : this.client.ping(options));
      return true;
    } catch (error) {
      if (error instanceof ProtocolError) return true;
      this.lose(error);
      return false;
    }
  }

  async close(): Promise<void> {
    if (this.#transport instanceof StreamableHTTPClientTransport) {
      const timer = setTimeout(() => void this.#transport.close(), 1000);
      await this.#transport.terminateSession().catch(() => {});
      clearTimeout(timer);
    }
    await this.#transport.close();
  }

  async #connect(signal: AbortSignal): Promise<Connection> {
    signal.throwIfAborted();
    const abandon = (): void => void this.#transport.close();
    signal.addEventListener("abort", abandon);
    try {
      await this.client.connect(this.#transport, { timeout: START_MS });
      return this;
    } catch (error) {
      const cause = isProbeFailure(error) ? error : (this.ending ?? error);
      await this.#transport.close();
      // A write can fail before we see the process exit, and the exit is the better explanation.
      throw cause instanceof UnsentError ? (this.ending ?? cause) : cause;
    } finally {
      signal.removeEventListener("abort", abandon);
    }
  }
}

function isProbeFailure(error: unknown): boolean {
  return error instanceof SdkError && error.code === SdkErrorCode.EraNegotiationFailed;
}
