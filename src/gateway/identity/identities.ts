// One process's view of everyone's connections. It keeps the running servers in step with the rows.
import { SET_SECRET_KEY, type SecretKey } from "../../auth/secret-key.js";
import type { Database } from "../../db/database.js";
import { LedgerError, messageOf, NonRetryableError, RetryAfterError } from "../../errors.js";
import type { Log } from "../../log.js";
import { Periodic } from "../../periodic.js";
import type { Catalog } from "../../tools/catalog.js";
import type { Tool } from "../../tools/tool.js";
import type { Entry } from "../file/entry.js";
import type { Server } from "../server.js";
import { connectTool, scopesToConnect } from "./connect-tool.js";
import { fill } from "./markers.js";
import { type Need, NeedError, needOf, type UnauthorizedError } from "./need.js";
import { holderOf, Store } from "./store.js";

const SYNC_MS = 1000;
const UNREADABLE_PAUSE_MS = 3000;

interface Parts {
  db: Database;
  key: SecretKey;
  tools: Catalog;
  log: Log;
  /** Authentication is off on a network, so every stranger is the same owner. */
  anonymous: boolean;
}

export class Identities {
  readonly store: Store;
  /** The servers that may act per owner, each with the stamp of the stored tools that it serves. */
  readonly #mains = new Map<Server, string | undefined>();
  /** The names of the servers with a connect tool. None is removed, since tasks may wait in it. */
  readonly #unlisted = new Set<string>();
  #syncer: Periodic | undefined;
  #connectTools: Server[] = [];
  #connectNames: string[] = [];
  #connectScopes = "[]";
  #syncing: Promise<unknown> = Promise.resolve();

  constructor(private readonly parts: Parts) {
    this.store = new Store(parts.db, parts.key);
  }

  /** If two servers share a name, as during a reload, only the newer is returned. */
  get servers(): Server[] {
    const running = [...this.#mains.keys()].filter(({ isStopping }) => !isStopping);
    return [...new Map(running.map((main) => [main.name, main])).values()];
  }

  /** Throws if the entry needs connections, and this process can keep none. */
  checkEntry({ name, personal }: Entry): void {
    const [secret] = personal.secrets;
    if (secret) this.checkUsable(`The server "${name}" has \${secret:${secret}}`);
  }

  checkUsable(why: string): void {
    if (!this.parts.key.canEncrypt)
      throw new LedgerError(
        "invalid",
        `${why}, and there is no key to encrypt with. ${SET_SECRET_KEY}`,
      );
    if (this.parts.anonymous) {
      throw new LedgerError(
        "invalid",
        `${why}, but authentication is off on a network, so any stranger could connect in your name. Start with --auth required, or put a token in the entry.`,
      );
    }
  }

  add(main: Server): void {
    if (!main.identity.isPersonal && !main.entry.personal.oauth) return;
    this.#mains.set(main, undefined);
    this.#syncer ??= new Periodic(SYNC_MS, this.parts.log, () => this.sync());
  }

  async stop(): Promise<void> {
    await this.#syncer?.stop();
    await this.#syncing;
  }

  /**
   * Runs before each request. Stops a copy whose connection changed. Throws if a secret is missing.
   */
  async admit(main: Server, owner: string): Promise<void> {
    const { entry, host } = main;
    const holder = holderOf(entry, owner);
    const { version, secrets = {} } = await this.store.read(holder).catch((error: unknown) => {
      // Another process may have the key.
      throw error instanceof LedgerError
        ? new RetryAfterError(UNREADABLE_PAUSE_MS, error.message)
        : error;
    });
    for (const copy of host.copies.of(main))
      if ((entry.rules.shared || copy.owner === owner) && isOutdated(copy, version))
        void host.copies.end(copy);
    const missing = entry.personal.secrets.filter((name) => !Object.hasOwn(secrets, name));
    if (missing.length > 0)
      throw new NeedError(needOf(holder, version, `needs ${missing.join(" and ")}`));
    try {
      fill(entry.reach, { owner, secrets });
    } catch (error) {
      throw new NonRetryableError(`The server "${main.name}" cannot be used. ${messageOf(error)}`);
    }
  }

  /** What the owner must do after a refusal. Undefined if their connection has changed since. */
  async needAfter(
    server: Server,
    owner: string,
    refusal: UnauthorizedError,
  ): Promise<Need | undefined> {
    const holder = holderOf(server.entry, owner);
    const { version, grant, hasLapsed } = await this.store.read(holder);
    if (version !== (server.identity.version ?? null)) return undefined;
    const { lacks, challenge } = refusal;
    if (lacks === "secrets")
      return needOf(
        holder,
        version,
        `does not accept ${server.entry.personal.secrets.join(" and ")} as given`,
      );
    await this.store.change(holder, (stored) => ({
      challenge: { ...stored.challenge, ...challenge },
    }));
    if (lacks === "scope" && grant)
      return needOf(holder, version, "needs more permissions for this");
    return needOf(
      holder,
      version,
      grant || hasLapsed ? "no longer accepts the sign-in" : "needs a sign-in",
    );
  }

  /**
   * Call it after loading a file. It releases tasks that wait for a connection which no entry needs
   * any more, since nobody could make that connection.
   */
  async follow(servers: Server[]): Promise<void> {
    await this.sync();
    await this.store.releaseWaits((owner, id) =>
      servers.some(({ identity }) => identity.asksFor(owner, id)),
    );
  }

  /** Resolves after a pass that began after this call. */
  sync(): Promise<void> {
    const pass = this.#syncing.then(() => this.#sync());
    this.#syncing = pass.catch(() => {});
    return pass;
  }

  async #sync(): Promise<void> {
    for (const main of this.#mains.keys()) if (main.isStopping) this.#mains.delete(main);
    if (this.#mains.size > 0 && this.parts.key.canEncrypt) await this.#followRows();
    await this.#serveConnectTools();
  }

  async #followRows(): Promise<void> {
    const copies = this.servers.flatMap((main) => main.host.copies.of(main));
    // A copy that reads its row after us may know a later version than we do.
    const settled = copies.map((copy) => ({ copy, used: copy.identity.version }));
    const rows = await this.store.summaries();
    const versions = new Map(rows.map(({ id, version }) => [id, version]));
    for (const { copy, used } of settled) {
      const version = versions.get(holderOf(copy.entry, copy.owner as string).id) ?? null;
      if (used === copy.identity.version && isOutdated(copy, version))
        void copy.host.copies.end(copy);
    }
    for (const { entry, identity } of this.servers)
      if (entry.personal.oauth && rows.some(({ id }) => id.startsWith(entry.personal.key)))
        identity.signsIn = true;

    const personal = this.servers.filter(({ identity }) => identity.isPersonal);
    if (personal.length === 0) return;
    const stamps = await this.store.toolStamps();
    for (const main of personal) {
      const { key } = main.entry.personal;
      if (main.status.state === "starting" || !stamps.has(key)) continue;
      const stamp = `${main.status.state} ${stamps.get(key)}`;
      if (stamp === this.#mains.get(main)) continue;
      await main.takeKeptTools(await this.store.tools(key));
      this.#mains.set(main, stamp);
    }
    await this.store.settleWaits();
  }

  async #serveConnectTools(): Promise<void> {
    for (const { name, status, identity } of this.servers)
      if (identity.isPersonal && ["on demand", "down"].includes(status.state))
        this.#unlisted.add(name);
    const wanted = this.servers.filter(({ name }) => this.#unlisted.has(name));
    const served = this.#connectTools;
    const scopes = JSON.stringify(wanted.map(scopesToConnect));
    if (scopes === this.#connectScopes && wanted.every((main) => served.includes(main))) return;
    const { tools } = this.parts;
    const isFree = ({ name }: Tool): boolean =>
      this.#connectNames.includes(name) || !tools.get(name);
    const made = new Map(wanted.map(connectTool).map((tool) => [tool.name, tool]));
    const free = [...made.values()].filter(isFree);
    await tools.replace("the tools for connecting", free);
    this.#connectNames = free.map(({ name }) => name);
    this.#connectTools = wanted;
    this.#connectScopes = scopes;
  }
}

function isOutdated({ identity }: Server, version: string | null): boolean {
  return identity.version !== undefined && identity.version !== version;
}
