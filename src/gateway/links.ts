// Which server a URI belongs to. Where that could be mistaken, the URI that we give out has the
// server's name in it, so that any replica can tell at any time, with nothing stored.
import { basename } from "node:path";
import type { Entry } from "./file/entry.js";
import type { Lists } from "./lists.js";
import type { Mask } from "./mask.js";
import type { Server } from "./server.js";
import { fits, namedUri, OURS, schemeOf, startOf } from "./uris.js";

const METHODS = ["resources/list", "resources/templates/list"] as const;

interface Index {
  /** A server's listed URIs, each under itself and under its masked form. */
  uris: Map<string, string>;
  schemes: Set<string>;
}

export class Links {
  /** What each server said of itself when it was last up. */
  readonly #seen = new WeakMap<Server, { program: string | undefined; hasResources: boolean }>();
  readonly #indexes = new WeakMap<object, Index>();

  constructor(
    private readonly servers: Server[],
    private readonly lists: Lists,
    private readonly mask: Mask,
  ) {}

  /** To be called when a server comes up. */
  notice(): void {
    for (const server of this.servers) {
      const connection = [server, ...server.host.copies.of(server)].find(
        (each) => each.connection,
      )?.connection;
      if (!connection) continue;
      const program = connection.client.getServerVersion()?.name;
      this.#seen.set(server, { program, hasResources: connection.offers("resources") });
    }
  }

  /** The URI to give out for a link in one of the server's results. */
  async linkFor(server: Server, uri: string): Promise<string> {
    if (uri.startsWith(OURS)) return namedUri(server, uri);
    const rivals = this.#rivalsOf(server);
    if (rivals.length === 0 || !this.#seen.get(server)?.hasResources) return uri;
    await this.load();
    const isShared = rivals.some((rival) => this.#lists(rival, uri));
    // A copy of the server may come to have the same URI later.
    const hasCopies = rivals.some((rival) => this.#mayBeCopies(server, rival));
    // A client fetches a web address by itself, and shows an app only under `ui:`.
    if (/^ui:/i.test(uri) || (/^https?:/i.test(uri) && !isShared && !hasCopies)) return uri;
    const isSafe =
      !isShared &&
      !hasCopies &&
      !rivals.some((rival) => this.#isUnread(rival)) &&
      this.#likeliest(this.servers, uri)[0] === server;
    return isSafe ? uri : namedUri(server, uri);
  }

  /** The URI to list for a resource or a template. The earliest entry that has it keeps it. */
  listedAs(server: Server, uri: string, isTemplate: boolean): string {
    const earlier = this.servers.slice(0, this.servers.indexOf(server));
    const isTaken = earlier.some(
      (rival) =>
        this.#mayBeCopies(server, rival) ||
        this.#lists(rival, uri) ||
        (isTemplate && this.#overlaps(rival, uri)),
    );
    return isTaken || uri.startsWith(OURS) ? namedUri(server, uri) : uri;
  }

  async load(): Promise<void> {
    await Promise.all(METHODS.map((method) => this.lists.load(this.servers, method)));
  }

  /** Those of `servers` that are to be asked for a URI with no server's name, in turn. */
  async holders(servers: Server[], uri: string): Promise<Server[]> {
    const offering = servers.filter((server) => this.#seen.get(server)?.hasResources);
    const copiesBefore = (server: Server): Server[] =>
      servers.slice(0, servers.indexOf(server)).filter((rival) => this.#mayBeCopies(server, rival));
    if (offering.length > 1) await this.load();
    const lister = offering.find((server) => this.#lists(server, uri));
    if (offering.length > 1 && (!lister || copiesBefore(lister).length > 0))
      await Promise.all(METHODS.map((method) => this.lists.refresh(offering, method)));
    const holders = this.#likeliest(servers, uri);
    // If an earlier copy's lists are unknown, as when it is down, only that copy is asked: a later
    // one could hold other data under the URI.
    const copy = holders[0] && copiesBefore(holders[0]).find((rival) => this.#isUnread(rival));
    return copy ? [copy] : holders;
  }

  /** The server's own spelling of a URI that was listed with a secret masked in it. */
  unmasked(server: Server, uri: string): string {
    const own = this.#index(server).uris.get(uri);
    if (own) return own;
    for (const template of this.#templates(server)) {
      const start = startOf(template);
      const shown = this.mask(start);
      if (shown !== start && uri.startsWith(shown)) return start + uri.slice(shown.length);
    }
    return uri;
  }

  /** A link need not be in any list. Then a server that uses its scheme is the likeliest. */
  #likeliest(servers: Server[], uri: string): Server[] {
    const lister = servers.find((server) => this.#lists(server, uri));
    if (lister) return [lister];
    const offering = servers.filter((server) => this.#seen.get(server)?.hasResources);
    const alike = offering.filter((server) => this.#schemes(server).has(schemeOf(uri)));
    return [...new Set([...alike, ...offering])];
  }

  #rivalsOf(server: Server): Server[] {
    return this.servers.filter(
      (rival) =>
        rival !== server &&
        (this.#seen.get(rival)?.hasResources ?? this.#mayBeCopies(server, rival)),
    );
  }

  /** Copies are one program with URIs of one kind, and may hold other data under the same URI. */
  #mayBeCopies(server: Server, rival: Server): boolean {
    const seen = this.#seen.get(rival);
    if (!seen) return rival.status.state !== "skipped" && lookAlike(server.entry, rival.entry);
    if (!seen.hasResources || seen.program !== this.#seen.get(server)?.program) return false;
    const [own, theirs] = [this.#schemes(server), this.#schemes(rival)];
    return own.size === 0 || theirs.size === 0 || [...own].some((scheme) => theirs.has(scheme));
  }

  #isUnread(server: Server): boolean {
    return METHODS.some((method) => !this.lists.items(server, method));
  }

  #lists(server: Server, given: string): boolean {
    const uri = this.unmasked(server, given);
    return (
      this.#index(server).uris.has(uri) || this.#templates(server).some((each) => fits(each, uri))
    );
  }

  /** Whether some URI could fit both `template` and something that the server lists. */
  #overlaps(server: Server, template: string): boolean {
    const start = startOf(template);
    return (
      [...this.#index(server).uris.values()].some((uri) => fits(template, uri)) ||
      this.#templates(server)
        .map(startOf)
        .some((other) => other.startsWith(start) || start.startsWith(other))
    );
  }

  #schemes(server: Server): Set<string> {
    return new Set([...this.#index(server).schemes, ...this.#templates(server).map(schemeOf)]);
  }

  #index(server: Server): Index {
    const items = this.lists.items(server, METHODS[0]) ?? [];
    let index = this.#indexes.get(items);
    if (index) return index;
    index = { uris: new Map(), schemes: new Set() };
    for (const { uri } of items as { uri: string }[]) {
      index.uris.set(this.mask(uri), uri).set(uri, uri);
      index.schemes.add(schemeOf(uri));
    }
    this.#indexes.set(items, index);
    return index;
  }

  #templates(server: Server): string[] {
    return (this.lists.items(server, METHODS[1]) ?? []).map((each) => each.uriTemplate as string);
  }
}

/**
 * Guesses whether a server that has never been up is a copy. Copies have the same tools, so their
 * prefixes must differ.
 */
function lookAlike(one: Entry, other: Entry): boolean {
  const [first, second] = [one, other].map(({ reach }) => {
    if ("url" in reach) return undefined;
    const isRunner = /^(node|npx|bunx?|deno|uvx?|python)[\d.]*$/.test(basename(reach.command));
    const script = isRunner ? reach.args.find((arg) => !arg.startsWith("-")) : undefined;
    return basename(script ?? reach.command).replace(/@.*/, "");
  });
  return one.rules.prefix !== other.rules.prefix && (!first || !second || first === second);
}
