// Requests to the fleet, which are repeated until they are answered.
import { setTimeout as delay } from "node:timers/promises";
import { bearer, wire2026 } from "../../support/wire.js";

const REPLY_MS = 3000;
const PATIENCE_MS = 300_000;

export function connect({ urls, keys, removed }) {
  const giveUpAt = performance.now() + PATIENCE_MS;

  /** Tries either server until one answers with something other than an outage. */
  async function insist(send) {
    const first = Math.floor(Math.random() * urls.length);
    for (let tries = 1; ; tries++) {
      removed.throwIfAborted();
      if (performance.now() > giveUpAt)
        throw new Error(`its caller gave up after ${PATIENCE_MS} ms`);
      const url = urls[(first + tries) % urls.length];
      // With a fixed limit, the repeats alone would keep a slow server from ever answering in time.
      const reply = await send(url, AbortSignal.timeout(REPLY_MS * Math.min(tries, 10))).catch(
        () => {},
      );
      if (reply) return reply;
      await delay(200);
    }
  }

  async function request(as, method, params, wire = wire2026) {
    const { result, error } = await insist(async (url, signal) => {
      const reply = await wire(url, bearer(keys[as])).request(method, params, { signal });
      return (reply?.result || (reply?.error && reply.error.code !== -32603)) && reply;
    });
    if (error) throw new Error(`${method}: ${JSON.stringify(error)}`);
    return result;
  }

  /** Gives nothing for a 409: it came too late, perhaps after a try whose answer was lost. */
  async function http(as, path, body) {
    const { status, text } = await insist(async (url, signal) => {
      const headers = { ...bearer(keys[as]), "content-type": "application/json" };
      const init = body && { method: "POST", body: JSON.stringify(body()) };
      const response = await fetch(url + path, { ...init, headers, signal });
      const reply = { status: response.status, text: await response.text() };
      return reply.status !== 503 && reply;
    });
    if (status === 409) return undefined;
    if (status >= 300) throw new Error(`${path}: ${status} ${text}`);
    return text;
  }

  /** A `body` that is a function is made anew for each try. */
  async function api(as, path, body) {
    const text = await http(as, `/api/${path}`, typeof body === "object" ? () => body : body);
    return text && JSON.parse(text);
  }

  return { request, http, api };
}
