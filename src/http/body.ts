import { isJsonContentType, readRequestBody } from "@modelcontextprotocol/server";
import { INVALID_REQUEST, RpcError } from "../mcp/rpc.js";
import type { Settings } from "../settings.js";
import { nestsDeeperThan } from "../task/payload.js";

const PARSE_ERROR = -32700;

/**
 * Reads a JSON body within the limits. Its errors have a JSON-RPC code and an HTTP status.
 * With `whenEmpty`, the request may have no body.
 */
export async function readJson(
  request: Request,
  { maxBodySize, maxJsonDepth }: Settings,
  whenEmpty?: object,
): Promise<unknown> {
  const refusal = (status: number, message: string, code = INVALID_REQUEST): RpcError =>
    new RpcError({ code, message }, status);
  // Against CSRF: a browser sends this type to another origin only after a preflight.
  const isJson = isJsonContentType(request.headers.get("content-type"));
  const wrongType = (): RpcError => refusal(415, "Content-Type must be application/json.");
  if (!isJson && !whenEmpty) throw wrongType();

  let body: unknown;
  try {
    // A declared length bounds the body, and lets the server skip building a stream for it.
    const bounded = Number(request.headers.get("content-length") ?? Number.NaN) <= maxBodySize;
    const read = bounded
      ? { tooLarge: false, text: await request.text() }
      : await readRequestBody(request, maxBodySize);
    if (whenEmpty && !read.tooLarge && read.text === "") return whenEmpty;
    body = read.tooLarge ? undefined : JSON.parse(read.text);
  } catch {
    throw refusal(400, "The request body is not valid JSON.", PARSE_ERROR);
  }
  if (!isJson) throw wrongType();
  if (body === undefined)
    throw refusal(413, `The request body is over the limit of ${maxBodySize} bytes.`);
  if (nestsDeeperThan(body, maxJsonDepth))
    throw refusal(
      400,
      `The request's JSON is nested deeper than the limit of ${maxJsonDepth} levels.`,
    );
  return body;
}
