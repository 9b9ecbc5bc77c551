// Requests to an issuer. Its addresses come from the server's metadata, so each is checked first.
import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { BlockList } from "node:net";
import type { FetchLike } from "@modelcontextprotocol/client";
import { fetch } from "undici";
import { LedgerError } from "../../errors.js";
import { isLoopback } from "../../settings.js";
import { dispatcherFor } from "../transports/dispatcher.js";

const REQUEST_MS = 15_000;

const PRIVATE = new BlockList();
for (const range of [
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"],
  ...["172.16.0.0/12", "192.168.0.0/16", "::/127", "fc00::/7", "fe80::/10"],
]) {
  const [address = "", bits] = range.split("/");
  PRIVATE.addSubnet(address, Number(bits), address.includes(":") ? "ipv6" : "ipv4");
}

/** `stated` are the addresses that the entry itself gives, which may be on any network. */
export function issuerFetch(server: URL, stated: string[]): FetchLike {
  return async (given, init) => {
    const url = new URL(given);
    const isStated = stated.some((each) => new URL(each).origin === url.origin);
    await checkUrl(url, isStated ? url : server);
    // The SDK follows a redirect itself, within the origin only.
    const options = { ...(init as object), redirect: "manual" as const };
    const signal = AbortSignal.timeout(REQUEST_MS);
    const response = await fetch(url, { ...options, signal, dispatcher: dispatcherFor(url) });
    // The SDK reads an error only from the global `Response`, and undici's is another class.
    const { status, headers } = response;
    return new Response((await response.text()) || null, { status, headers: [...headers] });
  };
}

/** Refuses an unencrypted address, and a private one that a public server named. */
export async function checkUrl(url: URL, server: URL): Promise<void> {
  const refuse = (why: string): LedgerError =>
    new LedgerError("invalid", `Its sign-in would use ${url.protocol}//${url.host}, ${why}.`);
  const isLocal = isLoopback(url.hostname);
  if (url.protocol !== "https:" && !(url.protocol === "http:" && isLocal))
    throw refuse("which is not https");
  if (url.hostname === server.hostname || isLoopback(server.hostname)) return;
  if (isLocal || ((await addressesOf(url)).some(isPrivate) && !(await isInside(server))))
    throw refuse("a private address that this server may not send us to");
}

/** All addresses must be private, since anyone can add a private one to their DNS name. */
async function isInside(server: URL): Promise<boolean> {
  const found = await addressesOf(server);
  return found.length > 0 && found.every(isPrivate);
}

/** Empty for a name that only a proxy can resolve. The proxy then decides what is reachable. */
function addressesOf({ hostname }: URL): Promise<LookupAddress[]> {
  return lookup(hostname.replace(/^\[|\]$/g, ""), { all: true }).catch(() => []);
}

function isPrivate({ address, family }: LookupAddress): boolean {
  return PRIVATE.check(address, family === 6 ? "ipv6" : "ipv4");
}
