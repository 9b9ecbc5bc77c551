// Which tools are served, given each server's list and rules.
import type { Tool as Listing } from "@modelcontextprotocol/sdk/types.js";
import { matches } from "../../text.js";
import { mayHave } from "../../tools/unique.js";
import { isGuard, type Rule, type Rules, ruleFor } from "../file/rules.js";
import type { Server } from "../server.js";
import type { Listings } from "../tools.js";
import type { FormerTool } from "./tool-names.js";

type ListRules = Omit<Rules, "shared">;

export interface Offer {
  server: Server;
  rules: ListRules;
  listings: Listings[];
}

interface Planned {
  server: Server;
  listing: Listing;
  /** With the name that it is served under. */
  shown: Listing;
  rule: Rule;
  /** Clients can neither see it nor call it. */
  unlisted: boolean;
}

export interface Plan {
  tools: Map<string, Planned>;
  hidden: { server: string; name: string }[];
  clashes: { server: string; tool: string; cause: string }[];
}

/** The patterns that match none of the tools. An empty list may only mean that the server is starting. */
export function idlePatterns({ rules, listings }: Offer): string[] {
  return Object.keys(listings.length > 0 ? rules.tools : {}).filter(
    (pattern) => !listings.some(({ own }) => matches(pattern, own.name)),
  );
}

/** Why the rules cannot be applied to these tools, if they cannot. */
export function faultOf(offer: Offer): string | undefined {
  const { rules, listings } = offer;
  const idle = idlePatterns(offer).find((pattern) => isGuard(rules.tools[pattern]));
  if (idle !== undefined) {
    const names = listings.map(({ shown }) => shown.name).join(", ");
    return `The rule for ${JSON.stringify(idle)} matches no tool, so it guards nothing. Write the server's own name for the tool, without the prefix: ${names.length > 600 ? `${names.slice(0, 600)}…` : names}.`;
  }
  for (const { own, shown } of listings) {
    const { unique, hide } = ruleFor(rules, own.name);
    if (hide || typeof unique !== "object") continue;
    if (!mayHave(shown.inputSchema, unique.by.split(".").slice(1)))
      return `The input of ${shown.name} has no ${unique.by}, so its "unique" would join no calls.`;
  }
}

/** Of two tools with one name, the one that is served already keeps it, and else the earlier. */
export function plan(
  offers: Offer[],
  isOwn: (name: string) => boolean,
  holderOf: (name: string) => string | undefined,
): Plan {
  const { tools, hidden, clashes }: Plan = { tools: new Map(), hidden: [], clashes: [] };
  const wanted = offers.flatMap(({ server, rules, listings }) =>
    listings.flatMap(({ own, shown }): Planned[] => {
      const rule = ruleFor(rules, own.name);
      const name = rules.prefix + shown.name;
      if (rule.hide) hidden.push({ server: server.name, name });
      const unlisted = rule.internal === true;
      return rule.hide ? [] : [{ server, listing: own, shown: { ...shown, name }, rule, unlisted }];
    }),
  );
  const holds = ({ server, shown }: Planned): number =>
    Number(holderOf(shown.name) === server.name);
  const winners = new Map<string, Planned>();
  for (const tool of wanted.toSorted((a, b) => holds(b) - holds(a)))
    if (!winners.has(tool.shown.name) && !isOwn(tool.shown.name))
      winners.set(tool.shown.name, tool);

  for (const tool of wanted) {
    const [server, { name }] = [tool.server.name, tool.shown];
    const winner = winners.get(name);
    if (winner === tool) {
      tools.set(name, tool);
      continue;
    }
    const other = winner ? `the server "${winner.server.name}"` : "your tools or the built-in ones";
    const cause = `Two tools are named "${name}": this server's, and one from ${other}. Give the server a prefix, as in "taskledger": { "prefix": "${server.replace(/\W/g, "_")}_" }, or hide the tool.`;
    clashes.push({ server, tool: name, cause });
  }
  return { tools, hidden, clashes };
}

/**
 * The tools that were served before they were hidden, or under another prefix. Their tasks still
 * need a worker, which sends or refuses them by the rules in force.
 */
export function leftOver(offers: Offer[], former: FormerTool[]): Planned[] {
  return former.flatMap(({ name, server: entry, serverTool }) => {
    // A renamed entry is found by its tool's served name.
    const offer =
      offers.find(({ server }) => server.name === entry) ??
      offers.find(({ rules }) => rules.prefix + serverTool === name);
    const found = offer?.listings.find(({ shown }) => shown.name === serverTool);
    if (!offer || !found) return [];
    const rule = { ...ruleFor(offer.rules, found.own.name), inline: false };
    const shown = { ...found.shown, name };
    return [{ server: offer.server, listing: found.own, shown, rule, unlisted: true }];
  });
}

/**
 * The entries in force that may be this one under another name: it has most of their tools, or
 * would take the tasks of one.
 */
export function entriesLike(
  { rules, listings }: Offer,
  former: FormerTool[],
  rulesOf: (entry: string) => ListRules | undefined,
): string[] {
  const has = new Set(listings.map(({ shown }) => shown.name));
  const serves = (each: ListRules, tool: string): string | undefined =>
    ruleFor(each, tool).hide ? undefined : each.prefix + tool;
  const served = new Set(listings.flatMap(({ shown }) => serves(rules, shown.name) ?? []));
  return [...new Set(former.map(({ server }) => server as string))].filter((entry) => {
    const theirs = rulesOf(entry);
    if (!theirs) return false;
    const rows = former.filter(({ server }) => server === entry);
    const tools = [...new Set(rows.map(({ serverTool }) => serverTool as string))];
    return (
      2 * tools.filter((tool) => has.has(tool)).length > tools.length ||
      tools.some((tool) => served.has(serves(theirs, tool) as string))
    );
  });
}
