// What a server's results and errors become on their way to our client: repaired, with links that
// lead back to it, and with no secret.
import { RELATED_TASK_META_KEY, SERVER_INFO_META_KEY } from "@modelcontextprotocol/client";
import {
  AudioContentSchema,
  BlobResourceContentsSchema,
  CallToolResultSchema,
  EmbeddedResourceSchema,
  GetPromptResultSchema,
  ImageContentSchema,
  type Tool as Listing,
  ResourceLinkSchema,
  TextContentSchema,
  TextResourceContentsSchema,
} from "@modelcontextprotocol/sdk/types.js";
import type { z } from "zod";
import type { TaskError } from "../errors.js";
import { findInexact } from "../exact-numbers.js";
import type { ToolResult } from "../task/result.js";
import type { Links } from "./links.js";
import type { Cover, Mask } from "./mask.js";
import { type Fields, isObject, repaired } from "./repair.js";
import { clientCheck } from "./schemas.js";
import type { Server } from "./server.js";
import { namedUri, parseNamedUri } from "./uris.js";

const BLOCKS = new Map<unknown, z.ZodType<Fields>>([
  ["text", TextContentSchema],
  ["image", ImageContentSchema],
  ["audio", AudioContentSchema],
  ["resource_link", ResourceLinkSchema],
  ["resource", EmbeddedResourceSchema],
]);

// Stand-ins for a secret, for a schema that refuses `***`. The later ones keep a token's shape.
const COVERS: Cover[] = [(secret) => "x".repeat(secret.length), ...["x", "0", "X"].map(shaped)];

function shaped(fill: string): Cover {
  return (secret) => {
    const kind = /^[a-z]{2,4}[-_](live_|test_)?(?=.{12})/.exec(secret)?.[0] ?? "";
    return kind + secret.slice(kind.length).replace(/[\p{L}\d]/gu, fill);
  };
}

export class Relay {
  constructor(
    private readonly server: Server,
    private readonly links: Links,
    /** Hides the secrets of all the servers in any JSON value. */
    readonly mask: Mask,
  ) {}

  /** Also hides the secrets and tokens of the owner whose copy this is. */
  as(copy: Server | undefined): Relay {
    if (!copy?.owner) return this;
    const mask: Mask = (value, cover) => this.mask(copy.identity.mask(value, cover), cover);
    return new Relay(this.server, this.links, mask);
  }

  /** Leaves arguments unchanged, except that a link we gave out gets the server's own URI back. */
  arguments<Value>(args: Value): Value {
    const start = namedUri(this.server, "");
    const json = JSON.stringify(args) ?? "";
    if (!json.includes(`"${start}`)) return args;
    return JSON.parse(json, (_, value) =>
      typeof value === "string" && value.startsWith(start) ? value.slice(start.length) : value,
    );
  }

  async toolResult(given: object, { outputSchema }: Listing): Promise<ToolResult> {
    const { content, structuredContent: data, ...rest } = withoutEnvelope(given);
    const blocks = await Promise.all([content ?? []].flat().map((each) => this.#block(each)));
    // A 2026 server may give any JSON as structured content. 2025 clients take only an object.
    if (blocks.length === 0 && !isObject(data) && (data ?? null) !== null)
      blocks.push(asText(data));
    // Any truthy value marks an error: dropping one that is not `true` would report a success.
    if (rest.isError) rest.isError = rest.isError !== "false";
    const result = this.mask({
      ...repaired(CallToolResultSchema, rest),
      content: blocks,
    }) as ToolResult;
    if (!isObject(data)) return result;

    const masked = this.mask(data);
    const hasDigits = holdsLongNumber(data);
    const fits = (masked !== data || hasDigits) && outputSchema && clientCheck(outputSchema);
    if (!fits || fits(masked)) return { ...result, structuredContent: masked };
    if (!fits(data)) {
      const why =
        "a number that JavaScript would round, and does not fit the tool's output schema once that is a string";
      return hasDigits
        ? withDataAsText(result, masked, why)
        : { ...result, structuredContent: masked };
    }
    for (const cover of COVERS) {
      const structuredContent = this.mask(data, cover);
      if (fits(structuredContent)) return { ...result, structuredContent };
    }
    const why = "a secret, and does not fit the tool's output schema once that is hidden";
    return withDataAsText(result, masked, why);
  }

  async promptResult(given: object): Promise<object> {
    const { messages, ...rest } = withoutEnvelope(given);
    const passed = [messages ?? []].flat().flatMap((message) => {
      const { content, role: own } = Object(message);
      // Clients know no other role, such as `system`.
      const role = own === "assistant" ? own : "user";
      return [content]
        .flat()
        .map(async (each) => ({ ...message, role, content: await this.#block(each) }));
    });
    const frame = repaired(GetPromptResultSchema, { ...rest, messages: [] });
    return this.mask({ ...frame, messages: await Promise.all(passed) });
  }

  /** `asked` is the URI that our client read, and `sent` the one that the server got. */
  async readResult(given: object, asked: string, sent: string): Promise<object> {
    const { contents, ...rest } = withoutEnvelope(given);
    const passed = [contents ?? []].flat().map(async (each) => {
      const part = contentsOf({ ...each, uri: Object(each).uri ?? sent });
      const own = String(part.uri);
      if (own === sent) return { ...part, uri: asked };
      const isNamed = parseNamedUri(asked) !== undefined;
      const uri = isNamed ? namedUri(this.server, own) : await this.links.linkFor(this.server, own);
      return { ...part, uri };
    });
    return this.mask({ ...rest, contents: await Promise.all(passed) });
  }

  completionResult(given: object): object {
    const { completion, ...rest } = withoutEnvelope(given);
    const { values, total, hasMore, ...others } = Object(completion);
    const counts = { total: total ?? undefined, hasMore: hasMore ?? undefined };
    return this.mask({ ...rest, completion: { ...others, values: values ?? [], ...counts } });
  }

  error({ code, message, data }: TaskError): TaskError {
    return { code, ...this.mask({ message, data }) };
  }

  /** A block that no client would take is passed on as text. */
  async #block(given: unknown): Promise<Fields> {
    const fields = { ...Object(given) };
    if (fields.type === "resource_link") fields.name ??= fields.uri;
    if (fields.type === "resource") fields.resource = contentsOf(Object(fields.resource));
    const schema = BLOCKS.get(fields.type);
    const block = (schema && repaired(schema, fields)) ?? asText(given);

    const linked = async (holder: Fields): Promise<Fields> => ({
      ...holder,
      uri: await this.links.linkFor(this.server, holder.uri as string),
    });
    if (block.type === "resource_link") return linked(block);
    if (block.type !== "resource") return block;
    return { ...block, resource: await linked(block.resource as Fields) };
  }
}

/** Clients take a result that lacks its structured content only if it is an error. */
function withDataAsText(result: ToolResult, data: Fields, why: string): ToolResult {
  const text = `The call ${result.isError ? "failed" : "succeeded"}, but its data holds ${why}: ${JSON.stringify(data)}`;
  return { ...result, content: [...result.content, { type: "text", text }], isError: true };
}

/** The transports give such a number as a string of its digits. */
function holdsLongNumber(value: unknown): boolean {
  if (typeof value === "string") return /^-?\d[\d.e+-]*$/i.test(value) && !!findInexact(value);
  return typeof value === "object" && value !== null && Object.values(value).some(holdsLongNumber);
}

function contentsOf(given: Fields): Fields {
  const { text, blob, ...rest } = given;
  if (typeof text === "string")
    return repaired(TextResourceContentsSchema, blob ? given : { ...rest, text }) ?? given;
  return repaired(BlobResourceContentsSchema, { ...rest, blob }) ?? given;
}

function asText(value: unknown): Fields {
  return { type: "text", text: typeof value === "string" ? value : (JSON.stringify(value) ?? "") };
}

/** Strips the fields that describe our connection to the server, not our client's to us. */
function withoutEnvelope(given: object): Fields {
  const { resultType: _, ttlMs: _ttl, cacheScope: _scope, _meta, ...rest } = given as Fields;
  const meta = Object.entries(isObject(_meta) ? _meta : {}).filter(
    ([key]) => key !== SERVER_INFO_META_KEY && key !== RELATED_TASK_META_KEY,
  );
  return meta.length > 0 ? { ...rest, _meta: Object.fromEntries(meta) } : rest;
}
