// Arguments that a tool marks with `x-mcp-header`, which 2026 clients repeat in headers for proxies
// to route by. A header that disagreed with the body would mislead such a proxy.
import { RpcError } from "../rpc.js";

const HEADER_MISMATCH = -32020;
const ENCODED = /^=\?base64\?(.*)\?=$/;

interface Schema {
  properties?: Record<string, Schema>;
  "x-mcp-header"?: string;
}

function encodeHeader(value: string): string {
  return `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

/** Undefined for Base64 that is not well formed. */
export function decodeHeader(header: string): string | undefined {
  const encoded = ENCODED.exec(header)?.[1];
  if (encoded === undefined) return header;
  const value = Buffer.from(encoded, "base64").toString();
  return encodeHeader(value) === header ? value : undefined;
}

/** The headers that these arguments require, each with its expected value. */
function paramHeaders(schema: object, args: unknown): [string, unknown][] {
  const { properties = {}, "x-mcp-header": name } = schema as Schema;
  if (args === undefined || args === null) return [];
  // An object has no header form, and is left for the schema to refuse.
  if (name) return typeof args === "object" ? [] : [[`Mcp-Param-${name}`, args]];
  return Object.entries(properties).flatMap(([key, property]) =>
    paramHeaders(property, (args as Record<string, unknown>)[key]),
  );
}

export function checkParamHeaders(schema: object, args: unknown, headers: Headers): void {
  for (const [name, value] of paramHeaders(schema, args)) {
    const header = headers.get(name);
    const sent = header === null ? undefined : decodeHeader(header);
    if (sent === String(value) || (sent && Number(sent) === value)) continue;
    const message = `The ${name} header must repeat its argument.`;
    throw new RpcError({ code: HEADER_MISMATCH, message }, 400);
  }
}
