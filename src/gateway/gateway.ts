// Serves the tools of the MCP servers listed in a file. docs/servers.md is the manual.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { isDeepStrictEqual } from "node:util";
import { sql } from "drizzle-orm";
import pLimit from "p-limit";
import { asActor } from "../db/actor.js";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Settings } from "../settings.js";
import type { Caller } from "../task/task.js";
import type { Catalog } from "../tools/catalog.js";
import type { Connection, List } from "./connection.js";
import { CONTENT_METHODS, Content } from "./content.js";
import { Copies } from "./copies.js";
import type { Entry } from "./file/entry.js";
import { readServersFile } from "./file/read.js";
import type { Identities } from "./identity/identities.js";
import { Links } from "./links.js";
import { Lists } from "./lists.js";
import { type Mask, masker } from "./mask.js";
import { Relay } from "./relay.js";
import { type Reading, readingOf } from "./rules/newest.js";
import { RuleBook } from "./rules/rule-book.js";
import { ServedTools } from "./rules/served-tools.js";
import { sharesContent } from "./rules/verdict.js";
import { Server, type ServerHost } from "./server.js";
import {
  announceServers,
  hasEnded,
  readServers,
  retireServers,
  type ServerStatus,
} from "./status.js";
import { listingsOf } from "./tools.js";

// Many clients read the tool list only once, so it is worth a short wait to have it whole.
const START_WAIT_MS = 5000;
const ANNOUNCE_MS = 5000;
// This capability lets a process recognize itself or a replica behind any address or bridge.
const PROCESS = "taskledger/process";

export class Gateway implements ServerHost {
  readonly #id = `${hostname()}:${process.pid}:${randomBytes(3).toString("hex")}`;
  readonly methods = CONTENT_METHODS;
  readonly capabilities = {
    resources: { listChanged: true },
    prompts: { listChanged: true },
    completions: {},
    experimental: { [PROCESS]: { id: this.#id } },
  };
  readonly request: Content["request"];
  readonly copies: Copies;
  /** Changed in place, since the parts below hold it. */
  readonly #servers: Server[] = [];
  /** Servers that take no new calls: those of a file being checked, and those being retired. */
  readonly #others = new Set<Server>();
  readonly #secrets = new Set<string>();
  #masker = masker([]);
  readonly #mask: Mask = (value, cover) => this.#masker(value, cover);
  readonly #lists = new Lists((list) => this.listChanged(list));
  readonly #links = new Links(this.#servers, this.#lists, this.#mask);
  readonly #book: RuleBook;
  readonly #served: ServedTools;
  readonly #announcer: Periodic;
  readonly #follower: Periodic;
  readonly #listeners = new Set<(list: List) => void>();
  readonly #oneAtATime = pLimit(1);
  #stderrSince = performance.now();
  #onStateChange: (() => void) | undefined;
  #isStopping = false;

  constructor(
    private readonly file: string,
    private readonly tools: Catalog,
    private readonly db: Database,
    readonly log: Log,
    private readonly settings: Settings,
    readonly identities: Identities,
  ) {
    this.copies = new Copies(settings, log);
    this.#book = new RuleBook(db, this.#id, !settings.databaseUrl, log, () => this.#rulesChanged());
    const relayOf = (server: Server): Relay => new Relay(server, this.#links, this.#mask);
    this.#served = new ServedTools(this.#servers, tools, this.#book, relayOf, log);
    const content = new Content(
      this.#servers,
      this.#lists,
      this.#links,
      this.#mask,
      this.copies,
      this.#book,
    );
    this.request = (...args) => content.request(...args);
    this.#announcer = new Periodic(ANNOUNCE_MS, log, () => this.#announce());
    this.#follower = new Periodic(ANNOUNCE_MS, log, async () => {
      await this.#book.refresh();
      await this.#served.publish();
    });
    db.hints.on("rules", this.#follower.runSoon);
  }

  /** Resolves when each server is up or down, or after `START_WAIT_MS`. Slow ones join later. */
  async start({ alone }: { alone: boolean }): Promise<void> {
    // With no tools of its own and no server that can run, the process would serve nothing.
    await this.#load((added) => alone && added.every(({ cannotRun }) => cannotRun));
  }

  /** Reads the file again. When it is refused, nothing has changed. */
  reload(): Promise<void> {
    return this.#oneAtATime(() => this.#load((added) => added.some(({ cannotRun }) => cannotRun)));
  }

  async #load(isUseless: (added: Server[]) => boolean): Promise<void> {
    if (this.#isStopping) return;
    const { entries, reading } = this.#read();
    const next = entries.map(
      (entry) =>
        this.#servers.find((each) => runsAlike(each.entry, entry)) ?? new Server(entry, this),
    );
    const added = next.filter((server) => !this.#servers.includes(server));
    try {
      await this.#try(added);
      if (this.#isStopping) return;
      const faults = isUseless(added)
        ? added.flatMap(({ cannotRun, name, status }) =>
            cannotRun ? [`server "${name}": ${status.message}`] : [],
          )
        : [this.#served.faultIn(next, reading.servers) ?? []].flat();
      if (faults.length > 0)
        throw new LedgerError("invalid", faults.map((each) => `${this.file}, ${each}`).join("\n"));
      await this.#book.offer(reading);
    } catch (error) {
      await Promise.all(added.map((server) => server.stop()));
      for (const server of added) this.#others.delete(server);
      throw error;
    }
    await this.#switchTo(next);
    await this.identities.follow(next);
  }

  #read(): { entries: Entry[]; reading: Reading } {
    const leftOut: string[] = [];
    const own = [...this.tools.values()].filter(({ origin }) => !origin);
    const entries = readServersFile(this.file, own, (server, cause) => {
      this.log.info({ server, cause }, "a server is left out");
      leftOut.push(server);
    });
    // One server can learn another's secret, for example by reading the file of servers.
    for (const secret of entries.flatMap(({ secrets }) => secrets)) this.#secrets.add(secret);
    this.#masker = masker([...this.#secrets]);
    return { entries, reading: readingOf(this.file, entries, leftOut) };
  }

  /** Starts servers that take no calls yet, so that the file can be checked against their tools. */
  #try(servers: Server[]): Promise<void> {
    return new Promise((done) => {
      setTimeout(done, START_WAIT_MS).unref();
      this.#onStateChange = () => {
        if (servers.every(({ status }) => status.state !== "starting")) done();
      };
      for (const server of servers) {
        this.#others.add(server);
        server.start();
      }
      this.#onStateChange();
    });
  }

  async #switchTo(next: Server[]): Promise<void> {
    const { listings } = this.#served;
    const gone = this.#servers.filter((server) => !next.includes(server));
    for (const server of gone) {
      this.#others.add(server);
      // The tools stay listed while a slow successor starts, and calls wait for it.
      const successor = next.find(({ name }) => name === server.name);
      const known = listings.get(server);
      if (successor && known && !listings.has(successor)) listings.set(successor, known);
    }
    for (const server of next) this.#others.delete(server);
    this.#servers.splice(0, this.#servers.length, ...next);
    this.#links.notice();
    this.#rulesChanged();
    // Calls go to the old servers until the catalog has the new ones.
    await this.#served.publish().finally(() => {
      for (const server of gone)
        void this.copies.retire(server).finally(() => this.#others.delete(server));
    });
    if (gone.length > 0) await retireServers(this.db, this.#id);
    await this.#announce();
  }

  #rulesChanged(): void {
    this.#served.obeyRules();
    // If this fails, the follower tries again.
    void this.#served.publish().then(this.#announcer.runSoon, () => {});
    for (const list of ["resources", "prompts"] as const) this.listChanged(list);
  }

  async #announce(): Promise<void> {
    const { db } = this;
    const ageMs = performance.now() - this.#stderrSince;
    if (await announceServers(db, this.#id, this.statuses(), 3 * ANNOUNCE_MS, ageMs)) {
      this.#stderrSince = performance.now();
      for (const server of this.#servers) server.health.output.clear();
    }
    if (this.#servers.length > 0)
      await db.value(asActor(this.#id, sql`taskledger._settle_awaited_tools()::text`));
  }

  /** Resolves when the inline calls that cannot be repeated have ended. */
  async drain(): Promise<void> {
    this.#isStopping = true;
    if (this.settings.shutdownGrace === 0) return;
    const all = [...this.#servers, ...this.#others];
    await Promise.allSettled(all.flatMap(({ inlineCalls }) => [...inlineCalls]));
  }

  async close(): Promise<void> {
    const all = [...this.#servers, ...this.#others, this.#announcer, this.#follower, this.copies];
    await Promise.all([...all, this.identities].map((each) => each.stop()));
    await retireServers(this.db, this.#id).catch(() => {});
  }

  readonly statuses = (): ServerStatus[] =>
    this.#servers.map((server) => ({ ...server.status, tools: this.#served.countOf(server) }));

  instructions(caller: Caller): string | undefined {
    const open = this.#servers.filter((server) => sharesContent(this.#book, server, caller));
    const given = open.map(({ connection }) => connection?.client.getInstructions());
    return this.#mask(given.filter(Boolean).join("\n\n")) || undefined;
  }

  onChange(listener: (list: List) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  listChanged(list: List): void {
    if (list === "resources") this.#lists.expire(this.#servers);
    for (const listener of [...this.#listeners]) listener(list);
  }

  stateChanged(): void {
    this.#links.notice();
    this.#announcer.runSoon();
    this.#onStateChange?.();
  }

  async isSelf({ client }: Connection): Promise<boolean> {
    const id = client.getServerCapabilities()?.experimental?.[PROCESS]?.id;
    if (id === undefined) return false;
    return id === this.#id || (await readServers(this.db)).some((row) => row.process === id);
  }

  hasEnded(taskId: string): Promise<boolean> {
    return hasEnded(this.db, taskId);
  }

  async serve(server: Server, given: unknown[]): Promise<number> {
    const listings = given.flatMap((each) => {
      const both = listingsOf(each, this.#mask);
      if (both) return [both];
      this.log.warn(
        { server: server.name, tool: this.#mask(String(Object(each).name)) },
        "a tool is left out, since its name is not 1 to 190 printable characters",
      );
      return [];
    });
    this.#served.listings.set(server, listings);
    if (this.#servers.includes(server)) {
      this.#served.obeyRules();
      await this.#served.publish();
    }
    return listings.length;
  }
}

/** Whether a server started for one entry can serve the other without a restart. */
function runsAlike(one: Entry, other: Entry): boolean {
  const [a, b] = [one, other].map(({ name, reach, secrets, personal, rules }) => [
    name,
    reach,
    secrets,
    personal,
    rules.shared,
  ]);
  return isDeepStrictEqual(a, b);
}
