import { bearerToken, Challenge } from "../auth/bearer.js";
import { LedgerError } from "../errors.js";
import { type Sessions, wire2025 } from "./2025/wire.js";
import { wire2026 } from "./2026/wire.js";
import { refuse, type Service } from "./request.js";
import { INVALID_REQUEST, isRequest, RpcError } from "./rpc.js";
import type { Access } from "./streams.js";

/** `readBody` is called once the caller is known, and throws an RpcError for a bad body. */
type Endpoint = (request: Request, readBody: () => Promise<unknown>) => Promise<Response>;

/** Both generations of MCP on one URL. */
export function createEndpoint(service: Service, sessions: Sessions): Endpoint {
  const older = wire2025(service, sessions);
  const newer = wire2026(service);

  async function identify(request: Request): Promise<Access> {
    const token = bearerToken(request.headers.get("authorization") ?? undefined);
    const identity = await service.auth.identify(token);
    if (!identity) throw Challenge.unauthenticated(token);
    return { ...identity, request, token };
  }

  return async (request, readBody) => {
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
        const body = await readBody();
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
