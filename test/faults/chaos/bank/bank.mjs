// An MCP server on no SDK, which writes down each call that reaches it.
import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";

const inputSchema = { type: "object" };
const RESULTS = {
  initialize: {
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "bank", version: "0" },
  },
  ping: {},
  "tools/list": {
    tools: [
      { name: "pay", inputSchema },
      { name: "quote", inputSchema, annotations: { readOnlyHint: true } },
    ],
  },
};

/** Gives a request's reply, or nothing if the transport is to hang up in its place. */
export async function replyTo({ id, method, params }, notesFile, credential = "") {
  const reply = (fields) => JSON.stringify({ jsonrpc: "2.0", id, ...fields });
  if (RESULTS[method]) return reply({ result: RESULTS[method] });
  if (method !== "tools/call")
    return reply({ error: { code: -32601, message: "Method not found" } });

  const { n, hangUpChance = 0 } = params.arguments;
  const [, as] = credential.split(".");
  const note = (did) =>
    appendFileSync(notesFile, `${JSON.stringify({ call: n, did, as, at: new Date() })}\n`);
  note("received");
  await delay(n % 400);
  if (Math.random() < hangUpChance) return undefined;
  note("replied");
  return reply({
    result: { content: [{ type: "text", text: credential }], structuredContent: { n } },
  });
}
