// Tasks' files as MCP resources, in both protocol versions. Other URIs go to the passthrough.
import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { baseUrl } from "../auth/bearer.js";
import { LedgerError, parseInput } from "../errors.js";
import { FILE_URI, filePath, parseFileUri } from "../files/names.js";
import { openFile, readAll, refusePart } from "../files/read.js";
import { INVALID_PARAMS } from "../task/task.js";
import { passthroughMethods, UNCACHED } from "./passthrough.js";
import type { Method, Service } from "./request.js";
import { RpcError } from "./rpc.js";

const NOT_FOUND = { 2025: -32002, 2026: INVALID_PARAMS };
const TEXT_TYPE = /^text\/|^[^;]*[/+](json|x-ndjson|xml|yaml|javascript|sql) *(;|$)/i;
const TEMPLATE = {
  name: "task-file",
  uriTemplate: `${FILE_URI}{taskId}/{name}`,
  description:
    'A file of one of your tasks. The one named "output" is the text it has emitted so far.',
};

const readParams = z.object({ uri: z.string() });

export function fileCapabilities({ db }: Service): object {
  return db ? { resources: {} } : {};
}

/** These take the place of the passthrough's methods of the same names. */
export function fileMethods(service: Service, wire: 2025 | 2026): [string, Method][] {
  const { db, settings } = service;
  if (!db) return [];
  const others = new Map(passthroughMethods(service.passthrough, wire));
  const caching = wire === 2026 ? UNCACHED : {};

  const read: Method = async (params, incoming) => {
    const { uri } = parseInput(readParams, params, "params");
    const key = parseFileUri(uri);
    const otherRead = others.get("resources/read");
    if (!key && otherRead) return otherRead(params, incoming);

    const reach = { owner: incoming.caller.owner };
    const file = await openFile(db, reach, key?.taskId ?? "", key?.name ?? "").catch((error) => {
      if (!(error instanceof LedgerError) || error.kind !== "not_found") throw error;
      throw new RpcError({ code: NOT_FOUND[wire], message: error.message, data: { uri } });
    });
    refusePart(file);
    const { size, mimeType } = file;
    if (size > settings.maxResultSize) {
      const url = `${baseUrl(incoming.request, settings)}/files/${filePath(file)}`;
      const message = `The file has ${size} bytes, and resources/read gives at most ${settings.maxResultSize}. Download it with the same credentials: GET ${url}`;
      throw new RpcError({ code: INVALID_PARAMS, message, data: { uri, url, size } });
    }
    const bytes = await readAll(db, file);
    const content =
      TEXT_TYPE.test(mimeType) && isUtf8(bytes)
        ? { text: bytes.toString() }
        : { blob: bytes.toString("base64") };
    return { contents: [{ uri, mimeType, ...content }], ...caching };
  };

  const templates: Method = async (params, incoming) => {
    const theirs: { resourceTemplates?: object[] } =
      (await others.get("resources/templates/list")?.(params, incoming)) ?? {};
    const resourceTemplates = [...(theirs.resourceTemplates ?? []), TEMPLATE];
    return { ...theirs, resourceTemplates, ...caching };
  };

  // A file is found by the link in its task's result, so none is listed.
  const list: Method =
    others.get("resources/list") ?? (async () => ({ resources: [], ...caching }));

  return [
    ["resources/read", read],
    ["resources/list", list],
    ["resources/templates/list", templates],
  ];
}
