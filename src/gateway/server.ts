// Keeps one process or session of a server connected, and its tool list current.
import { setTimeout as delay } from "node:timers/promises";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { Connection, type Dialect, type List } from "./connection.js";
import type { Entry } from "./file/entry.js";
import { describe, Health } from "./health.js";
import { Identity } from "./identity/identity.js";
import type { Need, UnauthorizedError } from "./identity/need.js";
import type { Store } from "./identity/store.js";
import { RELIST_MS, relist } from "./relist.js";
import type { ServerState, ServerStatus } from "./status.js";
import { ToolList } from "./tool-list.js";
import { CannotRunError } from "./transports/child.js";

export interface ServerHost {
  log: Log;
  /** See identity/identities.ts. */
  identities: {
    store: Store;
    checkEntry(entry: Entry): void;
    checkUsable(why: string): void;
    add(main: Server): void;
    admit(main: Server, owner: string): Promise<void>;
    needAfter(server: Server, owner: string, refusal: UnauthorizedError): Promise<Need | undefined>;
  };
  copies: {
    /** The server that takes this owner's requests. It is undefined while no process may be started. */
    for(main: Server, owner: string): Server | undefined;
    of(main: Server): Server[];
    end(copy: Server): Promise<void>;
    forget(main: Server): void;
    /** Why `for` gave nothing. */
    readonly fullness: string;
  };
  /** Whether the server at the other end is this very ledger. */
  isSelf(connection: Connection): Promise<boolean>;
  /** Returns how many of the tools are served. */
  serve(server: Server, listings: unknown[]): Promise<number>;
  /** Whether the task has ended, as by a cancel. */
  hasEnded(taskId: string): Promise<boolean>;
  listChanged(list: List): void;
  stateChanged(): void;
}

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 30_000;
// After a server has been up this long, its backoff is reset.
const STEADY_MS = 10_000;
const LIST_MS = 60_000;
const SLOW_START_MS = 10_000;

const SLOW_START =
  "It has not yet answered the handshake and listed its tools. It may be downloading, or waiting for input.";
const ON_DEMAND = "It answers only those who have connected, on the page Connections.";
const SILENT =
  "It answers nothing. It may be busy with a call, or stuck. Once it has no call, it is started again.";

export class Server {
  readonly name: string;
  /** The entry's first process or session, which lists its tools. The others are owners' copies. */
  readonly main: Server;
  readonly owner: string | undefined;
  /** The tasks that wait for an answer to its question. It may hold their state in memory. */
  readonly awaitedBy = new Set<string>();
  isStopping = false;
  /** Whether it was last found on HTTP with no session. */
  isStateless = false;
  /** Set while the server is up or unresponsive. */
  connection: Connection | undefined;
  /** Whether its command cannot be run at all. */
  cannotRun = false;
  /** Why its tools are not served, if the rules keep them back. */
  heldBack: string | undefined;
  /** The inline calls that a stopping process must let finish. */
  readonly inlineCalls = new Set<Promise<unknown>>();
  readonly identity: Identity = new Identity(this);
  readonly health: Health;
  readonly #log: Log;
  readonly #stopped = new AbortController();
  readonly #open = new Set<Connection>();
  readonly #tools: ToolList;
  #dialect: Dialect | undefined;
  #wantedAt = 0;
  #onWanted: (() => void) | undefined;
  #lister: Periodic | undefined;
  #running: Promise<void> | undefined;

  constructor(
    readonly entry: Entry,
    readonly host: ServerHost,
    copyOf?: { main: Server; owner: string },
  ) {
    this.name = entry.name;
    this.main = copyOf?.main ?? this;
    this.owner = copyOf?.owner;
    this.#tools = copyOf ? copyOf.main.#tools : new ToolList((all) => host.serve(this, all));
    this.#log = host.log.child({ server: entry.name, owner: this.owner });
    const redact = (text: string): string => entry.redact(this.identity.mask(text));
    this.health = new Health(redact, this.#log, copyOf !== undefined);
    host.identities.checkEntry(entry);
  }

  get status(): ServerStatus {
    const { state, message, since, restarts, output } = this.health;
    return {
      name: this.name,
      state,
      since,
      restarts,
      message: message ?? (this.heldBack ? `Its tools are held back. ${this.heldBack}` : null),
      tools: this.#tools.count,
      owners: this.host.copies.of(this).length,
      stderr: output.text,
    };
  }

  /** How long it has had no request. */
  get idleMs(): number {
    const calls = [...this.#open].map((connection) => connection.calls);
    if (calls.some(({ isIdle }) => !isIdle)) return 0;
    return performance.now() - Math.max(this.#wantedAt, ...calls.map(({ usedAt }) => usedAt));
  }

  want(): void {
    this.#wantedAt = performance.now();
    this.#onWanted?.();
  }

  /** Why it takes no call now, if it does not. */
  get trouble(): string | undefined {
    const { state, message } = this.health;
    if (this.isStopping) return `The server "${this.name}" is being stopped.`;
    if (state === "up") return undefined;
    return `The server "${this.name}" is ${state}${message ? `: ${message}` : "."}`;
  }

  /** Serves the stored tools that connected owners were shown, by any process. */
  async takeKeptTools(listings: unknown[]): Promise<void> {
    if (await this.#tools.take(listings, this.connection !== undefined)) this.host.stateChanged();
  }

  start(): void {
    if (!this.owner) this.host.identities.add(this);
    this.#running = this.#keepUp();
  }

  /** Takes no more requests, and stops once the open ones have ended. */
  async retire(): Promise<void> {
    const all = [this, ...this.host.copies.of(this)];
    for (const each of all) each.isStopping = true;
    await Promise.all(all.flatMap((each) => [...each.#open]).map(({ calls }) => calls.idle()));
    await this.stop();
  }

  async stop(): Promise<void> {
    const copies = this.host.copies.of(this);
    this.host.copies.forget(this);
    this.isStopping = true;
    this.#stopped.abort();
    this.#onWanted?.();
    await Promise.all([
      ...copies.map((copy) => copy.stop()),
      ...[...this.#open].map((connection) => connection.close()),
    ]);
    await Promise.all([this.#running, this.identity.settled()]);
  }

  async #keepUp(): Promise<void> {
    const { signal } = this.#stopped;
    if (startsTaskledger(this.entry)) {
      return this.#enter(
        "skipped",
        "It would start taskledger itself, which serves no stdio. Give that server's url instead.",
      );
    }
    for (let retryMs = FIRST_RETRY_MS; ; retryMs = Math.min(2 * retryMs, LONGEST_RETRY_MS)) {
      const cause = await this.#useConnection().catch((error: unknown) => error);
      if (signal.aborted || this.health.state === "skipped") return;
      const { state, since } = this.health;
      if (state === "up" && Date.now() - since.getTime() > STEADY_MS) retryMs = FIRST_RETRY_MS;
      this.cannotRun = cause instanceof CannotRunError;
      this.health.output.flush();
      if (!this.identity.needsPerson(cause)) this.#enter("down", describe(cause));
      else if (this.owner) this.#enter("on demand", describe(cause));
      else return this.#enter("on demand", `${ON_DEMAND} ${describe(cause)}`);
      // A copy starts again only on demand.
      const wanted =
        this.owner &&
        new Promise<void>((resolve) => {
          this.#onWanted = resolve;
        });
      await Promise.all([wanted, delay(retryMs, undefined, { signal }).catch(() => {})]);
      if (signal.aborted) return;
      this.health.restarts++;
    }
  }

  /** Returns why the connection ended. */
  async #useConnection(): Promise<unknown> {
    const { signal } = this.#stopped;
    const events = {
      stderr: (text: string) => this.health.output.stderr(text),
      stray: (text: string) => this.health.output.stray(text),
      heard: () => {
        if (this.health.state === "unresponsive" && isCurrent()) this.#enter("up", null);
      },
      silent: (cause: unknown) => {
        if (!isCurrent() || this.health.state === "starting") return;
        const wasUp = this.health.state === "up";
        this.#enter("unresponsive", cause ? describe(cause) : SILENT);
        if (wasUp) this.#lister?.runSoon();
      },
      changed: (list: List) => {
        if (list !== "tools") return this.host.listChanged(list);
        changedEarly = true;
        this.#lister?.runSoon();
      },
    };
    let changedEarly = false;
    let opened: Connection | undefined;
    const isCurrent = (): boolean => opened !== undefined && opened === this.connection;
    // A copy skips the search for a protocol, which can take seconds, unless it has failed before.
    const dialect = this.health.restarts === 0 ? this.main.#dialect : undefined;
    const reach = await this.identity.reach();
    const slow = setTimeout(() => this.#enter("starting", SLOW_START), SLOW_START_MS);
    const connection = await Connection.open(reach, events, signal, dialect).catch((error) => {
      clearTimeout(slow);
      throw error;
    });
    opened = connection;
    this.#open.add(connection);
    try {
      signal.throwIfAborted();
      if (await this.host.isSelf(connection))
        return this.#enter("skipped", "It is this very server. Remove its entry to silence this.");
      this.connection = connection;
      this.#dialect = connection.dialect;
      this.isStateless = connection.session !== undefined && !connection.session.sessionId;
      await this.#list(connection).finally(() => clearTimeout(slow));
      this.#enter("up", null);
      this.#lister = new Periodic(RELIST_MS, this.#log, () => this.#relist(connection));
      if (changedEarly || this.#tools.count === 0) this.#lister.runSoon();
      return await connection.lost;
    } catch (error) {
      return connection.ending ?? error;
    } finally {
      clearTimeout(slow);
      this.connection = undefined;
      void this.#lister?.stop();
      this.#lister = undefined;
      void this.#closeWhenIdle(connection);
    }
  }

  /** Lets the calls in flight finish first, since the server may still answer them. */
  async #closeWhenIdle(connection: Connection): Promise<void> {
    await connection.calls.idle();
    await connection.close();
    this.#open.delete(connection);
  }

  async #list(connection: Connection): Promise<void> {
    void connection.listen();
    const listings = connection.offers("tools")
      ? await connection.list("tools/list", "tools", LIST_MS)
      : [];
    if (await this.#tools.take(await this.identity.keepTools(listings), this !== this.main))
      this.host.stateChanged();
  }

  async #relist(connection: Connection): Promise<number | undefined> {
    const soonerMs = await relist(
      connection,
      () => this.#list(connection),
      (error) => this.connection === connection && this.health.listFailed(error),
    );
    // A list can be empty while its server starts.
    const young = Date.now() - this.health.since.getTime() < RELIST_MS;
    return young && this.#tools.count === 0 ? 1000 : soonerMs;
  }

  #enter(state: ServerState, cause: string | null): void {
    this.health.enter(state, cause, this.#tools.count);
    this.host.stateChanged();
    // A copy has the main server's lists, so it announces changes only while that one is down.
    if (this.owner && this.main.connection) return;
    for (const list of ["resources", "prompts"] as const)
      if (this.connection?.offers(list)) this.host.listChanged(list);
  }
}

/** Such an entry would read the same file of servers, and start itself again without end. */
function startsTaskledger({ reach }: Entry): boolean {
  if (!("command" in reach)) return false;
  const line = [reach.command, ...reach.args]
    .join(" ")
    .replaceAll(process.argv[1] ?? "\0", "taskledger");
  return /\btaskledger(@\S+)? (serve|worker)\b/.test(line);
}
