import { Hono } from "hono";
import { baseUrl, bearerToken, Challenge, METADATA_PATH } from "../auth/bearer.js";
import { supportedScopes } from "../auth/scopes.js";
import { LedgerError } from "../errors.js";
import { type Sessions, wire2025 } from "../mcp/2025/wire.js";
import { wire2026 } from "../mcp/2026/wire.js";
import { refuse, type Service } from "../mcp/request.js";
import { INVALID_REQUEST, isRequest, RpcError } from "../mcp/rpc.js";
import type { Access } from "../mcp/streams.js";
import { InexactBody, readJson } from "./body.js";
import { fileRoutes } from "./files.js";
import { checkOrigins } from "./origins.js";

/** `/mcp`, the files that its results link to, and the OAuth metadata for its clients. */
export function mcpRoutes(service: Service, sessions: Sessions): Hono {
  const { settings, auth, tools } = service;
  const app = new Hono();
  const origins = checkOrigins(settings, auth);
  const endpoint = createEndpoint(service, sessions);

  for (const path of ["/mcp", "/mcp/"]) app.all(path, origins, ({ req }) => endpoint(req.raw));

  if (service.db) app.route("/", fileRoutes(service.db, service));

  if (settings.oauthIssuer) {
    app.on(
      ["GET", "OPTIONS"],
      [METADATA_PATH, `${METADATA_PATH}/mcp`, `${METADATA_PATH}/mcp/`],
      origins,
      (c) =>
        c.json({
          resource: `${baseUrl(c.req.raw, settings)}/mcp`,
          authorization_servers: [settings.oauthIssuer],
          scopes_supported: supportedScopes(tools, settings),
          bearer_methods_supported: ["header"],
        }),
    );
  }
  return app;
}

/** Both generations of MCP on one URL. */
function createEndpoint(
  service: Service,
  sessions: Sessions,
): (request: Request) => Promise<Response> {
  const older = wire2025(service, sessions);
  const newer = wire2026(service);
  const servesPages = service.db !== undefined;

  async function identify(request: Request): Promise<Access> {
    const token = bearerToken(request.headers.get("authorization") ?? undefined);
    const identity = await service.auth.identify(token);
    if (!identity) throw Challenge.unauthenticated(token);
    const pageOf = (taskId: string): string =>
      `${baseUrl(request, service.settings)}/tasks/${taskId}`;
    return { ...identity, request, token, pageOf: servesPages ? pageOf : undefined };
  }

  return async (request) => {
    // The body is read only once the caller is known.
    const readBody = () => readJson(request, service.settings);
    let access: Access;
    try {
      access = await identify(request);
    } catch (error) {
      // In an outage a request gets its JSON-RPC error, which clients take as a reason to retry.
      const body =
        error instanceof Challenge || request.method !== "POST"
          ? undefined
          : await readBody().catch(() => {});
      return isRequest(body)
        ? refuse(service, request, body.id, error)
        : refuse(service, request, null, error, 503);
    }

    try {
      if (request.method === "POST") {
        const body = withoutNullCursor(await readBody());
        return await (newer(access, body) ?? older.post(access, body));
      }
      const stream = request.method === "GET" ? older.get(access) : undefined;
      if (stream) return stream;
      const message = "This is an MCP endpoint. Connect a client, which will POST to it.";
      const refusal = refuse(
        service,
        request,
        null,
        new RpcError({ code: INVALID_REQUEST, message }, 405),
      );
      refusal.headers.set("allow", "POST");
      return refusal;
    } catch (error) {
      if (error instanceof InexactBody && error.requestId !== undefined)
        return refuse(service, request, error.requestId, new RpcError(error.error));
      return refuse(
        service,
        request,
        null,
        error,
        error instanceof LedgerError && error.kind === "limit" ? 429 : 500,
      );
    }
  };
}

/** Some clients ask for a list's first page with `cursor: null`, which the SDKs would refuse. */
function withoutNullCursor(body: unknown): unknown {
  if (!isRequest(body) || !body.method.endsWith("/list")) return body;
  const { cursor, ...params } = Object(body.params);
  return cursor === null ? { ...body, params } : body;
}
