// The bank twice, over stdio and over HTTP, as a file of servers.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { ROOT } from "../../../support/spawn.js";
import { AMOUNTS } from "../tools/_sizes.js";
import { replyTo } from "./bank.mjs";

const upTo = (maximum) => ({ properties: { amount: { maximum } } });
const RULES = {
  pay: { approvers: "finance", unless: upTo(AMOUNTS.small), allow: upTo(AMOUNTS.large) },
  quote: { retry: { maxAttempts: 100, backoffMs: 5 } },
};

/** When it hangs up it also forgets the session, as a server does that has crashed. */
function overHttp(notesFile) {
  const sessions = new Set();
  async function answer(request, response) {
    if (request.method !== "POST") return response.writeHead(405).end();
    const message = await json(request);
    const isFirst = message.method === "initialize";
    const session = isFirst ? randomUUID() : request.headers["mcp-session-id"];
    if (isFirst) sessions.add(session);
    if (!sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (message.id === undefined) return response.writeHead(202).end();
    const reply = await replyTo(message, notesFile);
    const headers = { "content-type": "application/json", "mcp-session-id": session };
    if (reply) return response.writeHead(200, headers).end(reply);
    sessions.delete(session);
    response.destroy();
  }
  // A worker that is killed leaves half a request.
  return createServer((request, response) =>
    answer(request, response).catch(() => response.destroy()),
  );
}

export async function openBanks(notesFile) {
  const server = overHttp(notesFile).listen(0, "127.0.0.1");
  await once(server, "listening");
  const program = join(ROOT, "test/faults/chaos/bank/stdio.mjs");
  const mcpServers = {
    stdio: { command: process.execPath, args: [program, notesFile] },
    http: { url: `http://127.0.0.1:${server.address().port}/mcp` },
  };
  for (const [name, entry] of Object.entries(mcpServers))
    entry.taskledger = { prefix: `${name}_`, tools: RULES };
  const file = join(dirname(notesFile), "mcp.json");
  writeFileSync(file, JSON.stringify({ mcpServers }));
  return { file, close: () => server.close().closeAllConnections() };
}
