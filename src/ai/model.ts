// Each model call is a step. The handler gets a reply only once it is stored, a streamed one too,
// so a replay sees just what the first run saw, and a try that broke off is seen by none.
import { randomUUID } from "node:crypto";
import type { LanguageModel } from "ai";
import { enclosingStep } from "../replay/position.js";
import type { StepOptions } from "../tools/context.js";
import type { Agents } from "./agents.js";
import { pack, unpack } from "./packed.js";
import { errorForStep, isWorthRetrying, withoutRetry } from "./provider-errors.js";

/** Earlier versions of the specification have the same shape, as far as it is read here. */
export type Model = Extract<LanguageModel, { specificationVersion: "v4" }>;
type Request = Parameters<Model["doGenerate"]>[0];
type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
type Part =
  Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Each>
    ? Each
    : never;

/** What is stored. The request and the raw response are left out, since they repeat the prompt. */
type Reply = Generated | { content: Part[]; usage: Generated["usage"] };

const TRIES = 5;

export function durableModel(
  agents: Agents,
  agent: string,
  model: Model,
  { retry, timeoutMs, emit }: StepOptions & { emit: boolean },
): Model {
  const { ctx, run } = agents;

  async function call<Stored extends Reply>(
    request: Request,
    ask: (request: Request) => Promise<Stored>,
  ): Promise<Stored> {
    const skipped = skippedTool(agents, request);
    if (skipped) {
      return agents.refuse(
        `The tool call "${skipped}" was made before, but now its tool is missing or refuses its input. The model must not be told that it never ran.`,
      );
    }
    const named = agents.modelCalls(agent).next(request.prompt);
    if ("givenAway" in named) {
      return agents.refuse(
        `The reply of "${named.givenAway}" has gone to a call with another prompt. Guard a new model call with ctx.patched, and give conversations that run side by side their own names.`,
      );
    }
    // A step inside another cannot be parked between tries, so the SDK makes those.
    const isInner = enclosingStep(run) !== undefined;
    const options = { timeoutMs, retry: isInner ? undefined : { maxAttempts: TRIES, ...retry } };

    const work = async ({ signal }: { signal: AbortSignal }): Promise<unknown> => {
      const step = enclosingStep(run) as NonNullable<ReturnType<typeof enclosingStep>>;
      const abortSignal = AbortSignal.any([signal, ...[request.abortSignal ?? []].flat()]);
      try {
        const reply = await ask({ ...request, abortSignal });
        const { inputTokens, outputTokens } = reply.usage ?? {};
        step.tokens = { inputTokens: countOf(inputTokens), outputTokens: countOf(outputTokens) };
        return pack(reply);
      } catch (error) {
        if (request.abortSignal?.aborted || !isWorthRetrying(error)) step.isLastTry = true;
        throw errorForStep(error, isInner);
      }
    };
    try {
      const reply = unpack<Stored>((await ctx.step(named.name, work, options)) as object);
      const parts: (Part | Generated["content"][number])[] = reply.content;
      const toolCalls = parts.filter((part) => part.type === "tool-call");
      agents.toolCalls.askedIn(named, toolCalls);
      return reply;
    } catch (error) {
      throw isInner ? error : withoutRetry(error);
    }
  }

  async function generate(request: Request): Promise<Generated> {
    const { request: _, response, ...reply } = await model.doGenerate(request);
    const { id, timestamp } = newResponse();
    const { modelId } = response ?? {};
    return {
      ...reply,
      response: { id: response?.id ?? id, timestamp: response?.timestamp ?? timestamp, modelId },
    };
  }

  async function stream(request: Request): Promise<Extract<Reply, { content: Part[] }>> {
    const parts: Part[] = [];
    let hasEmitted = false;
    for await (const part of (await model.doStream(request)).stream) {
      request.abortSignal?.throwIfAborted();
      if (part.type === "error") throw part.error;
      if (emit && part.type === "text-delta" && part.delta) {
        const isRunOn = !hasEmitted && agents.isMidLine && /^\S/.test(part.delta);
        void ctx.emit(isRunOn ? `\n${part.delta}` : part.delta);
        hasEmitted = true;
        noteText(part.delta);
      }
      append(parts, part);
    }
    const finish = parts.findLast((part) => part.type === "finish");
    if (!finish) throw new Error("The model's stream ended before its reply was finished");
    parts.splice(parts[0]?.type === "stream-start" ? 1 : 0, 0, {
      type: "response-metadata",
      ...newResponse(),
    });
    return { content: parts, usage: finish.usage };
  }

  function noteText(text: string): void {
    agents.isMidLine = /\S/.test(text.slice(-1));
  }

  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    get supportedUrls() {
      return model.supportedUrls;
    },
    doGenerate: (request) => call(request, generate),
    async doStream(request) {
      try {
        const { content } = await call(request, stream);
        const last = content.findLast((part) => part.type === "text-delta");
        if (emit && last) noteText(last.delta);
        return { stream: streamOf(content) };
      } catch (error) {
        // streamText only logs what is thrown here, and then returns the earlier turns as its result.
        return { stream: new ReadableStream({ start: (controller) => controller.error(error) }) };
      }
    },
  };
}

/** A tool call of the turn before, which an earlier run made and the SDK has now passed over. */
function skippedTool({ toolCalls, stored }: Agents, { prompt }: Request): string | undefined {
  const last = prompt.findLast(({ role }) => role === "tool" || role === "assistant");
  if (last?.role !== "tool") return undefined;
  return last.content
    .map((part) => (part.type === "tool-result" ? toolCalls.take(part) : undefined))
    .find((name) => name !== undefined && stored.has(name));
}

/** The SDK would make these up anew in each run, if the provider gives none. */
function newResponse(): { id: string; timestamp: Date } {
  return { id: randomUUID(), timestamp: new Date() };
}

function countOf(tokens: { total?: number } | number | undefined): number | undefined {
  const count = typeof tokens === "object" ? tokens?.total : tokens;
  return Number.isSafeInteger(count) ? count : undefined;
}

/** Joins the deltas of a block, since each weighs many times its text. */
function append(parts: Part[], part: Part): void {
  const last = parts.at(-1);
  const goesOn = "delta" in part && last?.type === part.type && last.id === part.id;
  if (goesOn && !part.providerMetadata) last.delta += part.delta;
  else if (part.type !== "ping") parts.push({ ...part });
}

function streamOf(parts: Part[]): ReadableStream<Part> {
  return new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
}
