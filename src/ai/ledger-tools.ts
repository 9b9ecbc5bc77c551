// The ledger's tasks as tools of an agent. Each call is a child task.
import { createHash } from "node:crypto";
import type { Tool, ToolSet } from "ai";
import type { ToolResult } from "../task/result.js";
import type { Agents } from "./agents.js";
import { listOffered, type Offered } from "./offered.js";
import type { Model } from "./reply.js";
import { executeAs } from "./tools.js";

type ModelOutput = Awaited<ReturnType<NonNullable<Tool["toModelOutput"]>>>;

// What the APIs of models allow in a tool's name.
const MAX_NAME = 64;

export async function ledgerTools(
  agents: Agents,
  agent: string,
  patterns: string[],
  model: Model,
): Promise<ToolSet> {
  const offered = await storedList(agents, agent, patterns);
  const names = new Set(offered.map(({ name }) => name));
  return Object.fromEntries(
    offered.map(({ name, description, inputSchema }) => {
      const toolName = nameForModel(name, names);
      const tool = {
        type: "dynamic",
        description: description ?? undefined,
        // What the SDK's jsonSchema() makes. The child checks its own arguments.
        inputSchema: {
          [Symbol.for("vercel.ai.schema")]: true,
          jsonSchema: inputSchema,
          validate: undefined,
        },
        execute: executeAs(agents, agent, toolName, async (call, input) => {
          const result = await agents.ctx.call(call, name, input as object);
          if (result.isError) throw new Error(textOf(result));
          return result;
        }),
        toModelOutput: ({ output }: { output: ToolResult }) => forModel(output, model),
      };
      return [toolName, tool as unknown as Tool];
    }),
  );
}

/** A task keeps the list that it began with, also if a deploy has changed the patterns. */
async function storedList(agents: Agents, agent: string, patterns: string[]): Promise<Offered[]> {
  const { ctx, run, stored } = agents;
  const owner = agents.nameOf(agent);
  const lists = agents.lists.get(owner) ?? new Map<string, Promise<Offered[]>>();
  agents.lists.set(owner, lists);
  const key = JSON.stringify(patterns);
  const name = `${owner}:tools${lists.size === 0 ? "" : `-${lists.size + 1}`}`;
  const hadNone = patterns.length === 0 || (lists.size === 0 && agents.modelCalls(agent).hasStored);
  const list =
    lists.get(key) ??
    (hadNone && !stored.has(name)
      ? Promise.resolve([])
      : ctx.step(name, () => listOffered(run, patterns)));
  lists.set(key, list);
  return list;
}

function nameForModel(name: string, others: Set<string>): string {
  const plain = name.replace(/[^\w-]/g, "_");
  const isShared = (other: string): boolean =>
    other !== name && other.replace(/[^\w-]/g, "_") === plain;
  if (plain.length <= MAX_NAME && (plain === name || ![...others].some(isShared))) return plain;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 8);
  return `${plain.slice(0, MAX_NAME - 9)}_${hash}`;
}

function textOf({ content, structuredContent }: ToolResult): string {
  if (content.length === 0 && structuredContent) return JSON.stringify(structuredContent);
  return content.map(blockText).join("\n");
}

/** Bytes other than an image's are named and not sent: as text they would only cost tokens. */
function blockText(block: ToolResult["content"][number]): string {
  if (block.type === "text") return block.text;
  return JSON.stringify(block, (key, value) =>
    key === "blob" || key === "data" ? undefined : value,
  );
}

function forModel(result: ToolResult, { specificationVersion }: Model): ModelOutput {
  if (!result.content.some(({ type }) => type === "image"))
    return { type: "text", value: textOf(result) };
  const value = result.content.map((block) => {
    if (block.type !== "image") return { type: "text", text: blockText(block) } as const;
    const { data, mimeType: mediaType } = block;
    return specificationVersion === "v4"
      ? ({ type: "file", mediaType, data: { type: "data", data } } as const)
      : ({ type: "image-data", mediaType, data } as const);
  });
  return { type: "content", value };
}
