import { connect } from "node:net";

/** The bytes of a request that `test/support/wire.ts` would send. */
export function encodeRequest(url, { headers, body }) {
  const lines = Object.entries({
    host: new URL(url).host,
    ...headers,
    "content-length": Buffer.byteLength(body),
  });
  return Buffer.from(
    `POST /mcp HTTP/1.1\r\n${lines.map(([name, value]) => `${name}: ${value}\r\n`).join("")}\r\n${body}`,
  );
}

/**
 * Requests a second over 64 connections. Raw sockets, since the load shares its cores with what it
 * measures. Every response must be a JSON-RPC result that names a task.
 */
export async function load(url, requests, seconds) {
  const start = performance.now();
  let answered = 0;
  let sent = 0;
  const connection = () =>
    new Promise((resolve, reject) => {
      const socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true });
      const send = () => socket.write(requests[sent++ % requests.length]);
      let response = "";
      socket.setEncoding("latin1").on("connect", send).on("error", reject).on("close", resolve);
      socket.on("data", (chunk) => {
        response += chunk;
        if (!response.endsWith("}") && !response.endsWith("\r\n0\r\n\r\n")) return;
        if (!response.includes('"result"') || !response.includes('"taskId"'))
          socket.destroy(new Error(response));
        else if (++answered && performance.now() - start < seconds * 1000) send();
        else socket.destroy();
        response = "";
      });
    });
  await Promise.all(Array.from({ length: 64 }, connection));
  return answered / ((performance.now() - start) / 1000);
}
