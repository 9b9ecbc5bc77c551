// Streamable HTTP up to 2025-11-25. The SDK serves the handshake and whatever is malformed. Its
// task support is tied to a session and polls, so we answer calls and task methods ourselves.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import {
  CancelledNotificationSchema,
  type Tool as Listing,
  ListToolsRequestSchema,
  SUPPORTED_PROTOCOL_VERSIONS,
} from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import { isOutage, LedgerError } from "../../errors.js";
import { toolsFor } from "../../tools/tool.js";
import { acceptedBy } from "../accept.js";
import { APPS_EXTENSION, declaresApps } from "../card/apps.js";
import { listingsFor } from "../card/listings.js";
import { addApps } from "../card/methods.js";
import { isDismissal } from "../dismissal.js";
import { eventCapabilities, eventMethods } from "../events/methods.js";
import { fileCapabilities, fileMethods } from "../files.js";
import { listingOf } from "../listing.js";
import { forwardChanges, passthroughMethods } from "../passthrough.js";
import { refuse, respond, type Service } from "../request.js";
import { INVALID_REQUEST, isRequest, RpcError, SERVER_INFO, TOOLS_CHANGED } from "../rpc.js";
import type { Access } from "../streams.js";
import type { Cancellations } from "./cancellations.js";
import { methods2025 } from "./methods.js";
import { checkSessionId, hasApps, newSessionId, SESSION_HEADER, sessionOf } from "./session.js";
import type { SessionStreams } from "./session-streams.js";
import { parseRequestId } from "./task-notifier.js";

export interface Sessions {
  cancellations: Cancellations;
  /** If this is undefined, there is no GET stream. */
  streams?: SessionStreams;
}

interface Wire2025 {
  post(access: Access, body: unknown): Promise<Response>;
  /** Opens a session's GET stream for task updates. Undefined if it cannot have one. */
  get(access: Access): Response | undefined;
}

export function wire2025(
  service: Service,
  { cancellations, streams: sessionStreams }: Sessions,
): Wire2025 {
  const { passthrough } = service;
  const methods = new Map([
    ...passthroughMethods(passthrough, 2025),
    ...fileMethods(service, 2025),
    ...eventMethods(service),
    ...methods2025(service, sessionStreams),
  ]);
  addApps(service, methods, {
    version: 2025,
    declaresApps: (_, { request }) => hasApps(request),
    callIn: (other) => methods2025(other, sessionStreams).get("tools/call"),
  });
  const options = {
    capabilities: {
      ...fileCapabilities(service),
      ...eventCapabilities(service),
      ...passthrough?.capabilities,
      tools: sessionStreams ? { listChanged: true } : {},
      tasks: {
        ...(service.tasks.canList && { list: {} }),
        cancel: {},
        requests: { tools: { call: {} } },
      },
    },
    // The SDK would otherwise build an Ajv for each request.
    jsonSchemaValidator: new AjvJsonSchemaValidator(),
  };
  const listTools = ({ caller }: Access): Listing[] =>
    toolsFor(service.tools, caller).map((tool) => ({
      ...listingOf(tool, service.settings),
      execution: { taskSupport: tool.taskSupport },
    }));

  async function viaSdk(access: Access, parsedBody: unknown): Promise<Response> {
    const { request, caller } = access;
    const server = new Server(SERVER_INFO, {
      ...options,
      instructions: passthrough?.instructions(caller),
    });
    if (declaresApps(Object(parsedBody).params?.capabilities))
      server.registerCapabilities({ extensions: APPS_EXTENSION });
    server.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: listingsFor(service, hasApps(request), listTools(access)),
    }));
    const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    const response = await transport.handleRequest(acceptingBoth(request), { parsedBody });
    const capabilities = server.getClientCapabilities();
    if (capabilities)
      response.headers.set(SESSION_HEADER, newSessionId(capabilities, server.getClientVersion()));
    await server.close();
    return response;
  }

  async function takeAnswer(
    access: Access,
    { taskId, name }: { taskId: string; name: string },
    answer: unknown,
  ): Promise<Response> {
    const session = sessionOf(access);
    try {
      // An error response only means that this client could not ask, so the question stays open.
      await service.tasks.answer(
        taskId,
        access.caller,
        answer === undefined ? {} : { [name]: answer },
      );
      if (session && answer === undefined) await sessionStreams?.reopen(session, taskId, name, "");
      return new Response(null, { status: 202 });
    } catch (error) {
      if (session && error instanceof LedgerError && error.kind === "invalid")
        await sessionStreams?.reopen(session, taskId, name, error.message);
      return refuse(service, access.request, null, error, isOutage(error) ? 503 : 400);
    }
  }

  return {
    async post(access, body) {
      const { request } = access;
      if (Array.isArray(body)) {
        const message =
          "JSON-RPC batches are not supported. Send each message in a request of its own.";
        throw new RpcError({ code: INVALID_REQUEST, message }, 400);
      }
      if (isRequest(body) && body.method === "initialize") return viaSdk(access, body);
      checkSessionId(request);

      if (isRequest(body)) {
        const method = methods.get(body.method);
        const { json, events } = acceptedBy(request);
        if (method && (json || events) && hasKnownVersion(request)) {
          return respond(service, access, { rpc: body, takesEvents: events }, (incoming) =>
            cancellations.during(incoming, () => method(body.params, incoming)),
          );
        }
      } else if (body instanceof Object && !("method" in body)) {
        const { id, result } = body as { id?: unknown; result?: unknown };
        const question = parseRequestId(id);
        if (question?.inCall && isDismissal(result)) return takeAnswer(access, question, undefined);
        if (question) return takeAnswer(access, question, result);
      } else {
        const requestId = CancelledNotificationSchema.safeParse(body).data?.params.requestId;
        if (requestId !== undefined) await cancellations.cancel(access, requestId);
      }
      return viaSdk(access, body);
    },

    get(access) {
      checkSessionId(access.request);
      const session = sessionOf(access);
      if (!sessionStreams || !session) return undefined;
      const stream = service.streams.open(access);
      const unlisten = service.tools.onChange(() => stream.update(service.tools, TOOLS_CHANGED));
      stream.signal.addEventListener("abort", unlisten);
      forwardChanges(passthrough, stream, ["resources", "prompts"]);
      sessionStreams.listen(session, access.caller, stream);
      return stream.response;
    },
  };
}

/** The SDK refuses a request with an unknown protocol version. */
function hasKnownVersion({ headers }: Request): boolean {
  const version = headers.get("mcp-protocol-version");
  return version === null || SUPPORTED_PROTOCOL_VERSIONS.includes(version);
}

/** The SDK's transport requires Accept to list JSON and SSE, though it sends only JSON here. */
function acceptingBoth(request: Request): Request {
  const { json, events } = acceptedBy(request);
  if (!json && !events) return request;
  const headers = new Headers(request.headers);
  headers.set("accept", "application/json, text/event-stream");
  return new Request(request.url, { method: "POST", headers });
}
