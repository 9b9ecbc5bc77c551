// Resources and prompts. Each request is forwarded to the servers, and nothing is stored.
import { ProtocolError } from "@modelcontextprotocol/client";
import { z } from "zod";
import { messageWithCauses, parseInput, RetryAfterError, type TaskError } from "../errors.js";
import type { Pages } from "../task/question.js";
import { type Caller, INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND } from "../task/task.js";
import { anyResult } from "./connection.js";
import type { Copies } from "./copies.js";
import { NeedError, withLink } from "./identity/need.js";
import { explainFor, startUnlisted } from "./identity/requests.js";
import type { Links } from "./links.js";
import { LISTS, type ListMethod, type Lists } from "./lists.js";
import type { Mask } from "./mask.js";
import { enclosingCall } from "./open-calls.js";
import { Relay } from "./relay.js";
import type { Fields } from "./repair.js";
import { isGarbled } from "./reply.js";
import type { RuleBook } from "./rules/rule-book.js";
import { sharesContent } from "./rules/verdict.js";
import type { Server } from "./server.js";
import { takeTurn } from "./turn.js";
import { parseNamedUri } from "./uris.js";

/** `unanswered` marks an error of our own, for a server that gave none. */
type Reply = { result: object } | { error: TaskError; unanswered?: true };
type Ask = (
  server: Server,
  params: Fields,
  pass: (relay: Relay, result: object) => object | Promise<object>,
) => Promise<Reply>;

export const CONTENT_METHODS = [
  ...Object.keys(LISTS),
  "resources/read",
  "prompts/get",
  "completion/complete",
];

const REQUEST_MS = 300_000;
const NO_COMPLETIONS = { result: { completion: { values: [] } } };

const readParams = z.object({ uri: z.string() });
const promptParams = z.object({ name: z.string(), arguments: z.unknown().optional() });
const completeParams = z.object({
  ref: z.union([z.looseObject({ name: z.string() }), z.looseObject({ uri: z.string() })]),
  argument: z.unknown(),
  context: z.unknown().optional(),
});

export class Content {
  constructor(
    private readonly servers: Server[],
    private readonly lists: Lists,
    private readonly links: Links,
    private readonly mask: Mask,
    private readonly copies: Copies,
    private readonly book: RuleBook,
  ) {}

  async request(
    method: string,
    given: unknown,
    caller: Caller,
    signal: AbortSignal,
    pages: Pages,
  ): Promise<Reply> {
    await this.book.refresh();
    const servers = this.servers.filter((server) => sharesContent(this.book, server, caller));
    const needs = await startUnlisted(servers, caller.owner, signal);
    const unknown = (what: string, name: string): Reply => {
      const hints = needs.map((need) => withLink(need, pages));
      const message = [`Unknown ${what}: ${name.slice(0, 200)}`, ...hints].join(". ");
      return { error: { code: INVALID_PARAMS, message } };
    };
    // An owner's own process may have other items, such as what their calls have made.
    const views = servers.flatMap(
      (server) =>
        this.copies.running(server, caller.owner) ??
        (server.entry.personal.usesOwner ? [] : server),
    );
    const ask: Ask = async (server, params, pass) => {
      const relay = this.#relayOf(server);
      try {
        const request = { method, params };
        return { result: await pass(relay, await forward(server, request, caller, signal)) };
      } catch (error) {
        if (error instanceof NeedError)
          return {
            error: { code: INTERNAL_ERROR, message: withLink(error.need, pages) },
            unanswered: true,
          };
        return this.#failure(server, error);
      }
    };

    if (method in LISTS) return this.#list(views, method as ListMethod);
    if (method === "resources/read") {
      const { uri } = parseInput(readParams, given, "params");
      return (await this.#read(servers, uri, ask)) ?? unknown("resource", uri);
    }
    if (method === "completion/complete")
      return this.#complete(views, parseInput(completeParams, given, "params"), ask);
    const params = parseInput(promptParams, given, "params");
    const [server, name] = await this.#promptOf(views, params.name);
    if (!server) return unknown("prompt", params.name);
    const own = { name, arguments: this.#relayOf(server).arguments(params.arguments) };
    return ask(server, own, (relay, result) => relay.promptResult(result));
  }

  /** Of two prompts with one name, that of the earlier entry is served. */
  async #list(servers: Server[], method: ListMethod): Promise<Reply> {
    const { key, id } = LISTS[method];
    // Whether a URI is shared depends on both lists of all the servers.
    const mayShare = id !== "name" && this.servers.length > 1;
    await Promise.all([this.lists.refresh(servers, method, true), mayShare && this.links.load()]);

    const merged = new Map<string, Fields>();
    for (const server of servers) {
      for (const item of this.lists.items(server, method) ?? []) {
        const own = item[id] as string;
        const shown =
          id === "name"
            ? server.entry.rules.prefix + own
            : this.links.listedAs(server.main, own, id === "uriTemplate");
        if (!merged.has(shown)) merged.set(shown, { ...item, [id]: shown });
      }
    }
    // An empty list would say that there is nothing, which we do not know.
    const failed = merged.size === 0 && servers.find((each) => this.lists.error(each, method));
    if (failed) return this.#failure(failed, this.lists.error(failed, method));
    return { result: { [key]: this.mask([...merged.values()]) } };
  }

  async #read(servers: Server[], asked: string, ask: Ask): Promise<Reply | undefined> {
    let first: Reply | undefined;
    for (const [server, uri] of await this.#holdersOf(servers, asked)) {
      const reply = await ask(server, { uri }, (relay, got) => relay.readResult(got, asked, uri));
      // A server that did not answer may hold the URI, so another server's resource could be wrong.
      if ("result" in reply || reply.unanswered) return reply;
      first ??= reply;
    }
    return first;
  }

  async #complete(
    servers: Server[],
    { ref, ...params }: z.output<typeof completeParams>,
    ask: Ask,
  ): Promise<Reply> {
    const id = typeof ref.uri === "string" ? "uri" : "name";
    const [server, own] =
      id === "uri"
        ? ((
            await this.#holdersOf(
              servers.map(({ main }) => main),
              String(ref.uri),
            )
          )[0] ?? [])
        : await this.#promptOf(servers, String(ref.name));
    const { connection } = server ?? {};
    // That version of MCP had completions, and no capability to declare them by.
    const mayHave = connection?.client.getNegotiatedProtocolVersion() === "2024-11-05";
    if (!server || !(mayHave || connection?.offers("completions"))) return NO_COMPLETIONS;
    const reply = await ask(server, { ...params, ref: { ...ref, [id]: own } }, (relay, result) =>
      relay.completionResult(result),
    );
    return "error" in reply && reply.error.code === METHOD_NOT_FOUND ? NO_COMPLETIONS : reply;
  }

  /** The servers to ask in turn, each with its own spelling of the URI. */
  async #holdersOf(servers: Server[], asked: string): Promise<[Server, string][]> {
    const named = parseNamedUri(asked);
    const uri = named?.uri ?? asked;
    if (uri.includes("***")) await this.links.load();
    const holders = named
      ? servers.filter(({ name }) => name === named.name)
      : await this.links.holders(servers, uri);
    return holders.map((server) => [server, this.links.unmasked(server, uri)]);
  }

  /** The prompt's server, and the name that it has there. */
  async #promptOf(servers: Server[], name: string): Promise<[Server?, string?]> {
    const fitting = servers.filter(({ entry }) => name.startsWith(entry.rules.prefix));
    const listed = (): [Server, string] | undefined =>
      fitting.flatMap((server) =>
        (this.lists.items(server, "prompts/list") ?? [])
          .filter((item) => this.mask(server.entry.rules.prefix + item.name) === name)
          .map((item): [Server, string] => [server, item.name as string]),
      )[0];
    const [only, ...others] = fitting.filter(({ connection }) => connection?.offers("prompts"));
    if (!listed() && (others.length > 0 || name.includes("***")))
      await this.lists.refresh(fitting, "prompts/list");
    // If only one server can have the prompt, it is asked even for a name that it does not list.
    const unlisted = only && others.length === 0;
    return listed() ?? (unlisted ? [only, name.slice(only.entry.rules.prefix.length)] : []);
  }

  #failure(server: Server, error: unknown): Reply {
    if (error instanceof ProtocolError && !isGarbled(error))
      return { error: this.#relayOf(server).error(error) };
    const cause = this.mask(server.entry.redact(messageWithCauses(error)));
    const message =
      error instanceof RetryAfterError
        ? cause
        : `The server "${server.name}" did not answer: ${cause}`;
    return { error: { code: INTERNAL_ERROR, message }, unanswered: true };
  }

  #relayOf(server: Server): Relay {
    return new Relay(server.main, this.links, this.mask);
  }
}

async function forward(
  { main, entry }: Server,
  request: { method: string; params: Fields },
  { owner }: Caller,
  signal: AbortSignal,
): Promise<object> {
  const { server, connection, call } = await takeTurn(main, {
    owner,
    what: request.method,
    signal,
  });
  try {
    const result = await enclosingCall.run(call, () =>
      connection.roots.answering(request.params, (params) =>
        connection.client.request({ ...request, params }, anyResult, {
          signal,
          timeout: REQUEST_MS,
          allowInputRequired: true,
        }),
      ),
    );
    if (result.resultType === "input_required")
      throw new ProtocolError(INTERNAL_ERROR, "It asks a question, which only a tool can");
    return server.identity.mask(result);
  } catch (thrown) {
    const error = await explainFor(server, owner, thrown);
    const answered = error instanceof ProtocolError;
    if (!answered && "url" in entry.reach && !signal.aborted) void connection.check();
    throw error;
  } finally {
    call.end();
  }
}
