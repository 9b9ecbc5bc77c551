import type { Context } from "hono";

// What mail, chat and social sites add to a link. Any other unknown name may be a mistyped filter.
const TRACKING =
  /^((utm|mtm|pk|mc|hsa|vero|oly|gad)_.*|_(ga|gl|hsenc|hsmi|kx)|.*clid|[gw]braid|mkt_tok|igsh(id)?|srsltid|si|trk|ref(_src)?)$/i;

/** Drops tracking parameters, and the empty values that a form sends for its blank fields. */
export function queryOf(c: Context): Record<string, string> {
  const given = Object.entries(c.req.query()).map(([name, value]) => [name, value.trim()] as const);
  return Object.fromEntries(given.filter(([name, value]) => value && !TRACKING.test(name)));
}

export function withQuery(path: string, query: Record<string, string> = {}): string {
  return Object.keys(query).length > 0 ? `${path}?${new URLSearchParams(query)}` : path;
}
