// Each model call is a step. The handler gets a reply only once it is stored, a streamed one too,
// so a replay sees just what the first run saw, and no run sees a partial reply.
import { setImmediate as nextTurn } from "node:timers/promises";
import { enclosingStep } from "../replay/position.js";
import type { Run } from "../replay/run.js";
import type { StepOptions } from "../tools/context.js";
import type { Agents } from "./agents.js";
import { pack, unpack } from "./packed.js";
import { errorForStep, isWorthRetrying, withoutRetry } from "./provider-errors.js";
import {
  asGenerated,
  asParts,
  type Model,
  type Part,
  type Reply,
  type Request,
  readStream,
  replyOf,
} from "./reply.js";

const TRIES = 5;

export function durableModel(
  agents: Agents,
  agent: string,
  model: Model,
  { retry, timeoutMs, emit }: StepOptions & { emit: boolean },
): Model {
  const { ctx, run } = agents;

  async function call(request: Request, ask: (request: Request) => Promise<Reply>): Promise<Reply> {
    // A step inside another cannot be parked between tries, so the SDK makes those.
    const isInner = enclosingStep(run) !== undefined;
    const bare = request.tools?.find(
      ({ type, name }) => type === "function" && !agents.toolNames.has(name),
    );
    if (bare && !isInner) {
      return agents.refuse(
        `The tool "${bare.name}" would run again in each replay. Give it to durable() in its tools, and pass on the tools that durable() returns.`,
      );
    }
    const skipped = agents.toolCalls
      .skippedIn(request.prompt)
      .find((name) => agents.stored.has(name));
    if (skipped) {
      return agents.refuse(
        `The tool call "${skipped}" was made before, but now its tool is missing or refuses its input. The model must not be told that it never ran.`,
      );
    }
    const named = agents.modelCalls(agent).next(request, model);
    if ("givenAway" in named) {
      return agents.refuse(
        `The reply of "${named.givenAway}" has gone to a call with another prompt. Guard a new model call with ctx.patched, and give conversations that run side by side their own names.`,
      );
    }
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
      const reply = unpack<Reply>((await ctx.step(named.name, work, options)) as object);
      const toolCalls = reply.content.filter((part) => part.type === "tool-call");
      agents.toolCalls.askedIn(agent, named, toolCalls);
      return reply;
    } catch (error) {
      throw isInner ? error : withoutRetry(error);
    }
  }

  async function generate(request: Request): Promise<Reply> {
    return replyOf(await model.doGenerate(request));
  }

  async function stream(request: Request): Promise<Reply> {
    let hasEmitted = false;
    return readStream((await model.doStream(request)).stream, (text) => {
      request.abortSignal?.throwIfAborted();
      if (!emit) return;
      const isRunOn = !hasEmitted && agents.isMidLine && /^\S/.test(text);
      void ctx.emit(isRunOn ? `\n${text}` : text);
      hasEmitted = true;
      noteText(text);
    });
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
    doGenerate: async (request) => asGenerated(await call(request, generate)),
    async doStream(request) {
      try {
        const reply = await call(request, stream);
        const last = reply.content.findLast((part) => part.type === "text");
        if (emit && last) noteText(last.text);
        return { stream: streamOf(asParts(reply)) };
      } catch (error) {
        // streamText only logs what is thrown here, and then returns the earlier turns as its result.
        return { stream: failedStream(run, error) };
      }
    },
  };
}

function countOf(tokens: { total?: number } | number | undefined): number | undefined {
  const count = typeof tokens === "object" ? tokens?.total : tokens;
  return Number.isSafeInteger(count) ? count : undefined;
}

function streamOf(parts: Part[]): ReadableStream<Part> {
  return new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
}

/** The part goes to `onError`, and the stream's own error to whoever awaits the result. */
function failedStream(run: Run, error: unknown): ReadableStream<Part> {
  return new ReadableStream({
    start: (controller) => controller.enqueue({ type: "error", error }),
    // An error drops the parts that are still on their way through the SDK.
    pull: (controller) => run.hold(nextTurn().then(() => controller.error(error))),
  });
}
