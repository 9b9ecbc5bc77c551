import type { Context } from "hono";
import type { FC } from "hono/jsx";
import { fitText } from "../text.js";

// What mail, chat and social sites add to a link. These are dropped silently.
const TRACKING =
  /^((utm|mtm|pk|mc|hsa|vero|oly|gad)_.*|_(ga|gl|hsenc|hsmi|kx)|.*clid|[gw]braid|mkt_tok|igsh(id)?|srsltid|si|trk|ref(_src)?)$/i;

/** Drops tracking parameters, and the empty values that a form sends for its blank fields. */
export function queryOf(c: Context): Record<string, string> {
  const given = Object.entries(c.req.query()).map(([name, value]) => [name, value.trim()] as const);
  return Object.fromEntries(given.filter(([name, value]) => value && !TRACKING.test(name)));
}

/** Splits off the names that a list does not know, so that no link to it is an error. */
export function knownIn(
  given: Record<string, string>,
  known: object,
): { query: Record<string, string>; unknown: string[] } {
  const unknown = Object.keys(given).filter((name) => !Object.hasOwn(known, name));
  const query = Object.entries(given).filter(([name]) => !unknown.includes(name));
  return { query: Object.fromEntries(query), unknown };
}

/** An unknown name may be a mistyped filter, without which the list is longer than was meant. */
export const Ignored: FC<{ names: string[] }> = ({ names }) =>
  names.length === 0 ? null : (
    <p id="ignored" class="warning">
      Not a filter, and so ignored: <code>{fitText(names.join(", "), 60)}</code>
    </p>
  );

export function withQuery(path: string, query: Record<string, string> = {}): string {
  return Object.keys(query).length > 0 ? `${path}?${new URLSearchParams(query)}` : path;
}
