import { parseAccept } from "hono/utils/accept";

interface Accepted {
  json: boolean;
  /** Only if Accept names SSE: a client that sends a bare wildcard, as curl does, expects JSON. */
  events: boolean;
}

export function acceptedBy({ headers }: Request): Accepted {
  const types = parseAccept(headers.get("accept")?.toLowerCase() || "*/*")
    .filter(({ q }) => q > 0)
    .map(({ type }) => type);
  return {
    json: ["application/json", "application/*", "*/*"].some((type) => types.includes(type)),
    events: types.includes("text/event-stream"),
  };
}
