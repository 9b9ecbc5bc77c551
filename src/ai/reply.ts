// A model's reply is stored in one form, streamed or not, so a deploy may change from one to the
// other. The request and the raw response are left out, since they repeat the prompt.
import { randomUUID } from "node:crypto";
import type { LanguageModel } from "ai";

/** Earlier versions of the specification have the same shape, as far as it is read here. */
export type Model = Extract<LanguageModel, { specificationVersion: "v4" }>;
export type Request = Parameters<Model["doGenerate"]>[0];
type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Part =
  Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Each>
    ? Each
    : never;

type Content = Generated["content"][number];
type Block = Extract<Content, { type: "text" | "reasoning" }>;
type StreamOnly = Extract<Part, { type: "raw" | `tool-input-${string}` }>;

export type Reply = Omit<Generated, "content" | "request"> & { content: (Content | StreamOnly)[] };

export function replyOf({ request: _, response, ...reply }: Reply & Partial<Generated>): Reply {
  // The SDK would make up an id and a time anew in each run.
  const { id = randomUUID(), timestamp = new Date(), modelId } = response ?? {};
  return { ...reply, response: { id, timestamp, modelId } };
}

/** Throws if the stream fails or ends early. */
export async function readStream(
  stream: ReadableStream<Part>,
  onText: (text: string) => void,
): Promise<Reply> {
  const content: Reply["content"] = [];
  const blocks = new Map<string, Block>();
  let response: Reply["response"];
  let warnings: Reply["warnings"] = [];
  let finish: Extract<Part, { type: "finish" }> | undefined;

  for await (const part of stream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta" && part.delta) onText(part.delta);

    const last = content.at(-1);
    if (isOfBlock(part)) {
      const type = part.type.startsWith("text") ? "text" : "reasoning";
      const key = `${type} ${part.id}`;
      if (part.type.endsWith("start") || !blocks.has(key)) {
        blocks.set(key, { type, text: "" });
        content.push(blocks.get(key) as Block);
      }
      extend(blocks.get(key) as Block, part);
    } else if (part.type === "tool-input-delta" && last?.type === part.type && last.id === part.id)
      last.delta += part.delta;
    else if (part.type === "stream-start") warnings = part.warnings;
    else if (part.type === "response-metadata") response = { ...response, ...defined(part) };
    else if (part.type === "finish") finish = part;
    else if (part.type !== "ping") content.push({ ...part });
  }

  if (!finish || isCutOff(finish.finishReason))
    throw new Error("The model's stream ended before its reply was finished");
  const { finishReason, usage, providerMetadata } = finish;
  return replyOf({
    content,
    finishReason,
    usage,
    providerMetadata,
    response,
    warnings,
  } as Generated);
}

type BlockPart = Extract<Part, { type: `${Block["type"]}-${"start" | "delta" | "end"}` }>;

function isOfBlock(part: Part): part is BlockPart {
  return /^(text|reasoning)-(start|delta|end)$/.test(part.type);
}

function extend(block: Block, { type: _, id: __, ...part }: BlockPart): void {
  const { delta = "", ...fields } = part as { delta?: string };
  Object.assign(block, defined(fields), { text: block.text + delta });
}

function defined(fields: object): object {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
}

/** Providers add a `finish` to a stream that just stops. In `ai` 6, its reason is "other". */
function isCutOff({ unified, raw }: Generated["finishReason"]): boolean {
  return unified === "interrupted" || (unified === "other" && raw == null);
}

export function asGenerated({ content, ...reply }: Reply): Generated {
  const isContent = (part: Reply["content"][number]): part is Content =>
    part.type !== "raw" && !part.type.startsWith("tool-input-");
  return { ...reply, content: content.filter(isContent) };
}

export function asParts({ content, warnings = [], response, ...finish }: Reply): Part[] {
  const parts = content.flatMap((part, index): Part[] => {
    if (part.type !== "text" && part.type !== "reasoning") return [part];
    const { type, text: delta, ...fields } = part;
    const id = `${index}`;
    return [
      { type: `${type}-start`, id, providerMetadata: part.providerMetadata },
      { type: `${type}-delta`, id, delta },
      { type: `${type}-end`, id, ...fields },
    ];
  });
  return [
    { type: "stream-start", warnings },
    { type: "response-metadata", ...response },
    ...parts,
    { type: "finish", ...finish },
  ];
}
