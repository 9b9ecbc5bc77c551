// Who one process or session of a server acts as: the values in its entry, and its bearer token.
import { setTimeout as delay } from "node:timers/promises";
import { extractWWWAuthenticateParams } from "@modelcontextprotocol/client";
import { isOutage, messageWithCauses } from "../../errors.js";
import type { Entry, Reach } from "../file/entry.js";
import type { Fetch } from "../file/reach.js";
import { secretsOf } from "../file/secrets.js";
import { type Cover, type Mask, masker } from "../mask.js";
import { UnsentError } from "../transports/unsent.js";
import { fill } from "./markers.js";
import { UnauthorizedError } from "./need.js";
import { type Challenge, discover, type Grant, type Protected, refresh } from "./oauth.js";
import { type Credentials, type Holder, holderOf, type Store } from "./store.js";

// Most servers list their tools whatever the token is. No call is ever sent with this.
const STAND_IN = "not-given-yet";
// Hiding anything shorter would garble every result.
const SHORTEST_SECRET = 4;
// A long call may still give back a token that has been replaced since.
const MOST_HIDDEN = 200;
const LEASE_POLL_MS = 100;
const SAVE_TRIES = 20;

/** What this needs of its `Server`. */
interface Served {
  entry: Entry;
  owner: string | undefined;
  cannotRun: boolean;
  status: { state: string };
  main: { identity: Identity };
  host: { identities: { store: Store; checkUsable(why: string): void } };
}

export class Identity {
  /** Whether the server has been seen to ask for OAuth. It is set only on the main server. */
  signsIn = false;
  /** Why the latest request was refused, if it was. */
  refusal: UnauthorizedError | undefined;
  /** The version of the connection that it uses. Undefined until that is read. */
  version: string | null | undefined;
  #grant: Grant | undefined;
  #wasSignedIn = false;
  #renewing: Promise<void> | undefined;
  #hidden = new Set<string>();
  #mask: Mask = masker([]);
  #keptTools: string | undefined;
  #peoplesTools: unknown[] = [];

  constructor(private readonly server: Served) {}

  /** Whether the server acts per owner, so that owners must not share a process or session. */
  get isPersonal(): boolean {
    const { usesOwner, secrets, oauth } = this.server.entry.personal;
    const signsIn = oauth && (oauth.isStated || this.server.main.identity.signsIn);
    return usesOwner || secrets.length > 0 || Boolean(signsIn);
  }

  /** Whether this is a connection that the owner's calls may need. */
  asksFor(owner: string, id: string): boolean {
    const { entry } = this.server;
    const { secrets, oauth } = entry.personal;
    const connects = secrets.length > 0 || (oauth !== undefined && this.isPersonal);
    return connects && holderOf(entry, owner).id === id;
  }

  /** Appended to the cause while it is down, since an exit does not say which secret was wrong. */
  get hint(): string {
    const names = this.server.entry.personal.secrets.join(" or ");
    const isDown = this.server.status.state === "down";
    return names && isDown ? ` If ${names} is wrong, give it again on the page Connections.` : "";
  }

  /** Hides the owner's secrets and tokens in any JSON value. */
  readonly mask: Mask = <Value>(value: Value, cover?: Cover) => this.#mask(value, cover);

  /** How to reach the server as this owner. The main server has no owner, and only lists tools. */
  async reach(): Promise<Reach> {
    const { entry, owner } = this.server;
    const { secrets: names, oauth, key } = entry.personal;
    this.refusal = undefined;
    if (!this.isPersonal && !oauth) return entry.reach;
    // Checked before the server is up, so that a signed-in owner's call is never sent anonymously.
    if (!owner && oauth && !this.signsIn && (await this.#store.hasAny(key).catch(() => false)))
      this.signsIn = true;
    let secrets = Object.fromEntries(names.map((name) => [name, STAND_IN]));
    if (owner) {
      const stored = await this.#store.read(this.#holder);
      this.version = stored.version;
      this.#take(stored);
      this.#wasSignedIn = Boolean(oauth && (stored.grant || stored.hasLapsed));
      secrets = stored.secrets ?? {};
      if (!names.every((name) => Object.hasOwn(secrets, name))) throw this.#refuse("secrets");
    }
    const reach = fill(entry.reach, { owner: owner ?? "local", secrets });
    if (!("url" in reach) || (!oauth && names.length === 0)) return reach;
    return { ...reach, through: (fetch) => this.#authorizing(fetch, reach.url) };
  }

  /** Whether it failed because someone must connect, in which case a restart would not help. */
  needsPerson(cause: unknown): boolean {
    const hadStandIn = !this.server.owner && this.server.entry.personal.secrets.length > 0;
    const isOutOfReach = cause instanceof UnsentError && "url" in this.server.entry.reach;
    return this.refusal !== undefined || (hadStandIn && !this.server.cannotRun && !isOutOfReach);
  }

  /**
   * Stores the tools that a copy was shown, for processes that have no copy. Returns them masked.
   * For the main server it adds the stored tools, since a guard may name a tool that only connected
   * owners see.
   */
  async keepTools(given: unknown[]): Promise<unknown[]> {
    const listings = this.mask(given);
    if (!this.isPersonal) return listings;
    const { key } = this.server.entry.personal;
    const byName = new Map(listings.map(Object).map((each) => [each.name, each]));
    if (!this.server.owner) {
      this.#peoplesTools = await this.#store.tools(key).catch(() => this.#peoplesTools);
      return [...listings, ...this.#peoplesTools.filter((each) => !byName.has(Object(each).name))];
    }
    const json = JSON.stringify(listings);
    if (json === this.#keptTools) return listings;
    const named = [...byName.values()].filter(
      ({ name }) => typeof name === "string" && /^\P{C}{1,190}$/u.test(name),
    );
    // A list can be empty while its server starts.
    if (named.length > 0) await this.#store.keepTools(key, this.#holder, named);
    this.#keptTools = json;
    return listings;
  }

  /** A refresh token that has rotated is lost unless its successor is stored. */
  async settled(): Promise<void> {
    await this.#renewing?.catch(() => {});
  }

  get #store(): Store {
    return this.server.host.identities.store;
  }

  get #holder(): Holder {
    return holderOf(this.server.entry, this.server.owner as string);
  }

  #authorizing(fetch: Fetch, url: URL): Fetch {
    const config = this.server.entry.personal.oauth;
    const server = config && { url, config };
    return async (target, init) => {
      const send = (grant: Grant | undefined): Promise<Response> => {
        if (!grant && this.#wasSignedIn) throw this.#refuse("sign-in");
        const headers = new Headers(init.headers);
        if (grant) headers.set("authorization", `Bearer ${grant.access}`);
        return fetch(target, { ...init, headers: Object.fromEntries(headers) });
      };
      const known = this.#grant;
      if (server && known?.refresh && Date.now() > (known.expiresAt ?? Number.POSITIVE_INFINITY))
        await this.#renew(server, known);
      const used = this.#grant;
      let response = await send(used);
      if (server && used && response.status === 401) {
        await response.body?.cancel();
        await this.#renew(server, used);
        response = await send(this.#grant);
      }
      if (!response.ok) return this.#throwIfRefused(response, server);
      this.refusal = undefined;
      return response;
    };
  }

  /** Throws if a sign-in or a new secret could fix the refusal. Otherwise returns a response. */
  async #throwIfRefused(response: Response, server: Protected | undefined): Promise<Response> {
    const { resourceMetadataUrl, scope, error } = extractWWWAuthenticateParams(response);
    const challenge = { metadataUrl: resourceMetadataUrl?.href, scope };
    const lacksScope = server && response.status === 403 && error === "insufficient_scope";
    if (response.status !== 401 && !lacksScope) return response;
    const main = this.server.main.identity;
    if (server && !main.signsIn) {
      try {
        if (!(await discover(server, challenge))) return response;
        this.server.host.identities.checkUsable("It asks for OAuth");
      } catch (cause) {
        await response.body?.cancel();
        const { status } = response;
        const why = `nobody can sign in to it: ${messageWithCauses(cause)}`;
        // A server that answers strangers stays up, and only the call that it refuses fails.
        if (this.server.status.state === "up") return new Response(why, { status });
        throw new UnsentError(`It answers HTTP ${status}, and ${why}`);
      }
      main.signsIn = true;
    }
    await response.body?.cancel();
    throw this.#refuse(lacksScope ? "scope" : server ? "sign-in" : "secrets", challenge);
  }

  #refuse(lacks: UnauthorizedError["lacks"], challenge?: Challenge): UnauthorizedError {
    this.refusal = new UnauthorizedError(lacks, challenge);
    return this.refusal;
  }

  /** Replaces `stale` with the grant that follows it, or with none. */
  async #renew(server: Protected, stale: Grant): Promise<void> {
    if (this.#grant !== stale) return;
    this.#renewing ??= this.#refreshOnce(server, stale).finally(() => {
      this.#renewing = undefined;
    });
    await this.#renewing.catch((error: unknown) => {
      throw new UnsentError(
        `Its token could not be refreshed: ${this.mask(messageWithCauses(error))}`,
      );
    });
  }

  /** An issuer that rotates refresh tokens ends the sign-in if it sees one twice. */
  async #refreshOnce(server: Protected, stale: Grant): Promise<void> {
    const isStale = ({ grant }: Credentials): boolean => grant?.access === stale.access;
    const work = async (): Promise<void> => {
      const { grant, challenge } = await this.#store.read(this.#holder);
      if (!grant || !isStale({ grant })) return;
      const next = await refresh(server, grant);
      // The next sign-in asks for the same scopes.
      const ended = {
        grant: undefined,
        hasLapsed: true,
        challenge: { ...challenge, scope: grant.scope },
      };
      const edit = (stored: Credentials) =>
        isStale(stored) ? (next ? { grant: next } : ended) : undefined;
      for (let tries = 1; ; tries++) {
        try {
          return await this.#store.change(this.#holder, edit, { renews: !next });
        } catch (error) {
          if (!isOutage(error) || tries === SAVE_TRIES) throw error;
          await delay(500);
        }
      }
    };
    for (let hasRun = false; ; ) {
      const stored = await this.#store.read(this.#holder);
      // Another version may be another account, whose token must not enter this session.
      if (stored.version !== this.version) return this.#take({});
      if (hasRun || !isStale(stored)) return this.#take(stored);
      hasRun = await this.#store.whileRefreshing(this.#holder, work);
      if (!hasRun) await delay(LEASE_POLL_MS);
    }
  }

  #take({ secrets = {}, grant }: Credentials): void {
    this.#grant = grant;
    const values = Object.values(secrets);
    // A secret may be a URL or JSON, and a server may print only the password in it.
    const parts = values.flatMap((SECRET) => secretsOf({ args: [], env: { SECRET } }, []).secrets);
    const client =
      grant?.registered?.client_secret ?? this.server.entry.personal.oauth?.clientSecret;
    const tokens = [grant?.access, grant?.refresh, client];
    for (const each of [...values, ...parts, ...tokens]) {
      if (!each || each.length < SHORTEST_SECRET) continue;
      this.#hidden.delete(each);
      this.#hidden.add(each);
    }
    this.#hidden = new Set([...this.#hidden].slice(-MOST_HIDDEN));
    this.#mask = masker([...this.#hidden]);
  }
}
