// The bank three times, as a file of servers: over stdio, and over HTTP with and without OAuth.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { ROOT } from "../../../support/spawn.js";
import { AMOUNTS } from "../tools/_sizes.js";
import { replyTo } from "./bank.mjs";
import { openIssuer } from "./issuer.js";

const upTo = (maximum) => ({ properties: { amount: { maximum } } });
const RULES = {
  pay: { approvers: "finance", unless: upTo(AMOUNTS.small), allow: upTo(AMOUNTS.large) },
  quote: { retry: { maxAttempts: 100, backoffMs: 5 } },
};

/** When it hangs up it also forgets the session, as a server does that has crashed. */
function overHttp(notesFile, issuer) {
  const sessions = new Set();
  async function answer(request, response) {
    if (!["/http", "/oauth"].includes(request.url)) return issuer.answer(request, response);
    if (request.method !== "POST") return response.writeHead(405).end();
    const message = await json(request);
    const token = request.headers.authorization?.replace("Bearer ", "");
    const needsToken = request.url === "/oauth" && message.method === "tools/call";
    if ((token || needsToken) && !issuer.accepts(token)) return response.writeHead(401).end();
    const isFirst = message.method === "initialize";
    const session = isFirst ? randomUUID() : request.headers["mcp-session-id"];
    if (isFirst) sessions.add(session);
    if (!sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (message.id === undefined) return response.writeHead(202).end();
    const reply = await replyTo(message, notesFile, token);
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

export async function openBanks({ file: notesFile, note }) {
  const server = overHttp(notesFile, openIssuer(note)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const program = join(ROOT, "test/faults/chaos/bank/stdio.mjs");
  const origin = `http://127.0.0.1:${server.address().port}`;
  const endpoints = { authorizationUrl: `${origin}/authorize`, tokenUrl: `${origin}/token` };
  const env = { TOKEN: `\${secret:TOKEN}` };
  const mcpServers = {
    stdio: { command: process.execPath, args: [program, notesFile], env },
    http: { url: `${origin}/http` },
    oauth: { url: `${origin}/oauth`, oauth: { clientId: "taskledger", ...endpoints } },
  };
  for (const [name, entry] of Object.entries(mcpServers))
    entry.taskledger = { prefix: `${name}_`, tools: RULES };
  const file = join(dirname(notesFile), "mcp.json");
  writeFileSync(file, JSON.stringify({ mcpServers }));
  return { file, close: () => server.close().closeAllConnections() };
}
