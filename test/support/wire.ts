// JSON-RPC by hand, for what the official clients hide or refuse to send.

export const TASKS_EXTENSION = { extensions: { "io.modelcontextprotocol/tasks": {} } };

const HEADERS = {
  "content-type": "application/json",
  accept: "application/json, text/event-stream",
};
let nextId = 1;

/** The messages of a response, whether it is JSON or a stream of events. */
async function* messagesOf(response) {
  if (!response.headers.get("content-type")?.includes("event-stream")) {
    const body = await response.text();
    if (body) yield JSON.parse(body);
    return;
  }
  let buffer = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const lines = (buffer + chunk).split("\n");
    buffer = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/** Gathers a response's messages as they come. */
export function gather(response) {
  const messages = [];
  const ended = (async () => {
    for await (const message of messagesOf(response)) messages.push(message);
  })().catch(() => {});
  return {
    response,
    messages,
    ended,
    of: (method) => messages.filter((each) => each.method === method),
  };
}

function wire(url, baseHeaders, dress) {
  const encode = (message, headers) => ({
    headers: { ...HEADERS, ...baseHeaders, ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", ...message }),
  });
  const frame = (method, given = {}, extraHeaders = {}) => {
    const { params, headers } = dress(method, given);
    return encode({ id: nextId++, method, params }, { ...headers, ...extraHeaders });
  };
  const post = (message, { headers, signal } = {}) =>
    fetch(`${url}/mcp`, { method: "POST", ...encode(message, headers), signal });
  const send = (method, params, { headers, signal } = {}) =>
    fetch(`${url}/mcp`, { method: "POST", ...frame(method, params, headers), signal });
  return {
    /** The headers and body of a request. */
    frame,
    post,
    /** The HTTP response. */
    send,
    /** The JSON-RPC response: `{ result }` or `{ error }`. */
    async request(...args) {
      const { messages, ended } = gather(await send(...args));
      await ended;
      return messages.at(-1);
    },
  };
}

export function wire2025(url, headers = {}) {
  return wire(url, { "mcp-protocol-version": "2025-11-25", ...headers }, (_, params) => ({
    params,
  }));
}

/** Initializes, and returns the headers with which any replica knows the session. */
export async function session2025(url, capabilities = {}, headers = {}) {
  const response = await wire2025(url, headers).send("initialize", {
    protocolVersion: "2025-11-25",
    capabilities,
    clientInfo: { name: "test", version: "0" },
  });
  await response.text();
  return { ...headers, "mcp-session-id": response.headers.get("mcp-session-id") };
}

export function wire2026(
  url,
  headers = {},
  capabilities = { ...TASKS_EXTENSION, elicitation: {} },
) {
  return wire(url, { "mcp-protocol-version": "2026-07-28", ...headers }, (method, params) => {
    const name = params.name ?? params.taskId;
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name: "test", version: "0" },
      "io.modelcontextprotocol/clientCapabilities": capabilities,
      ...params._meta,
    };
    return {
      params: { ...params, _meta },
      headers: { "mcp-method": method, ...(name && { "mcp-name": name }) },
    };
  });
}

export const bearer = (token) => (token ? { authorization: `Bearer ${token}` } : {});
