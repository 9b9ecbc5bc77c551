/** An empty elicitation capability means forms, in both protocol versions. */
export function acceptsForms(capabilities: unknown): boolean {
  const { elicitation } = (capabilities ?? {}) as { elicitation?: unknown };
  return elicitation instanceof Object && ("form" in elicitation || !("url" in elicitation));
}

/**
 * MCP Inspector's CLI has no elicitation, prints no status and polls for ever, so only an error
 * tells its user of a question. It is detected by name, since no capability identifies it.
 */
export function showsNoStatus(clientInfo: unknown): boolean {
  const { name } = (clientInfo ?? {}) as { name?: unknown };
  // A bridge adds to the name: "inspector-cli (via mcp-remote 0.15.1)".
  return typeof name === "string" && /^inspector-cli( |$)/.test(name);
}
