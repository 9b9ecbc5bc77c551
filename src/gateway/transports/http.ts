import {
  type FetchLike,
  isJSONRPCRequest,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { Agent, fetch } from "undici";
import { messageWithCauses } from "../../errors.js";
import type { Address } from "../file/entry.js";
import { UnsentError } from "./unsent.js";

// Node's own fetch gives up on a response after five minutes of silence.
const patient = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

// Errors that occur before any of the request is sent.
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$|CERT/;

const patientFetch = (async (url: string | URL, init?: object) => {
  try {
    return await fetch(url, { ...init, dispatcher: patient });
  } catch (error) {
    const { code = "", syscall } = ((error as Error).cause ?? {}) as NodeJS.ErrnoException;
    if (syscall !== "connect" && !NEVER_CONNECTED.test(code)) throw error;
    throw new UnsentError(messageWithCauses((error as Error).cause));
  }
}) as unknown as FetchLike;

/** The SDK would wait for ever on a request whose stream has ended with no answer. */
class StreamableTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<Transport["send"]>): Promise<void> {
    if (!isJSONRPCRequest(message) || options?.onRequestStreamEnd)
      return super.send(message, options);
    return new Promise((_, reject) => {
      // Deferred, so that an answer that did arrive settles the request first.
      const onRequestStreamEnd = (): void =>
        void setImmediate(reject, new Error("The connection broke"));
      super.send(message, { ...options, onRequestStreamEnd }).catch(reject);
    });
  }
}

export function httpTransport({ url, headers, sse }: Address): Transport {
  const options = { requestInit: { headers }, fetch: patientFetch };
  return sse ? new SSEClientTransport(url, options) : new StreamableTransport(url, options);
}
