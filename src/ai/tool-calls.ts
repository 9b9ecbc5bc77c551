// Names for tool calls that are the same in every run. The first call in the third turn of "agent" is
// "agent:3.1-refund". Their ids would not do, since some providers give every call the same one.
import { isDeepStrictEqual } from "node:util";
import { findInexact } from "../exact-numbers.js";
import type { ModelCall } from "./model-calls.js";
import { hashOf } from "./packed.js";
import type { Request } from "./reply.js";

interface ToolCall {
  toolCallId: string;
  toolName: string;
  input: unknown;
}

interface Asked {
  name: string;
  agent: string;
  /** As the model gave it, before the tool's schema has changed it. */
  input: Record<string, unknown>;
  /** Set if the SDK has rounded a number in it. */
  problem: string | undefined;
}

const keyOf = ({ toolCallId, toolName }: Omit<ToolCall, "input">): string =>
  `${toolName} ${toolCallId}`;

export class ToolCalls {
  /** What models have asked for, and no tool has taken yet. */
  readonly #asked = new Map<string, Asked[]>();
  readonly #unasked = new Map<string, number>();

  askedIn(agent: string, { turn }: ModelCall, calls: (ToolCall & { input: string })[]): void {
    for (const [index, call] of calls.entries()) {
      const name = `${turn}.${index + 1}-${call.toolName}`;
      const asked = { name, agent, input: fieldsOf(call.input), problem: findInexact(call.input) };
      this.#asked.set(keyOf(call), [...(this.#asked.get(keyOf(call)) ?? []), asked]);
    }
  }

  /** The call with this id. Of several, the agent's own with the most fields in common. */
  take(agent: string, call: ToolCall): Asked | undefined {
    const inCommon = ({ input }: Asked): number =>
      Object.keys(input).filter((key) => isDeepStrictEqual(input[key], Object(call.input)[key]))
        .length;
    const [best] = (this.#asked.get(keyOf(call)) ?? []).toSorted(
      (a, b) =>
        Number(b.agent === agent) - Number(a.agent === agent) ||
        inCommon(b) - inCommon(a) ||
        Object.keys(a.input).length - Object.keys(b.input).length,
    );
    return best && this.#remove(call, best);
  }

  /** The names of the last turn's calls that the SDK has answered with an error of its own. */
  skippedIn(prompt: Request["prompt"]): string[] {
    const turn = prompt.findLastIndex(({ role }) => role === "assistant");
    const parts = prompt
      .slice(turn)
      .flatMap(({ content }): object[] => (typeof content === "string" ? [] : content)) as Part[];
    const failed = new Set(
      parts.flatMap((part) =>
        part.type === "tool-result" && /^(error|execution-denied)/.test(part.output.type)
          ? [keyOf(part)]
          : [],
      ),
    );
    return parts.flatMap((part) => {
      if (part.type !== "tool-call" || !failed.has(keyOf(part))) return [];
      const asked = this.#asked.get(keyOf(part));
      const found = asked?.find(({ input }) => isDeepStrictEqual(input, part.input));
      return found ? [this.#remove(part, found).name] : [];
    });
  }

  /** For a call that came in the initial messages, or from a model that is not durable. */
  nameByContent(agent: string, { toolName, toolCallId, input }: ToolCall): string {
    const name = `${agent}:${toolName}-${hashOf([toolCallId, input], 8)}`;
    const count = (this.#unasked.get(name) ?? 0) + 1;
    this.#unasked.set(name, count);
    return `${name}.${count}`;
  }

  #remove(call: ToolCall, asked: Asked): Asked {
    const others = this.#asked.get(keyOf(call))?.filter((each) => each !== asked) ?? [];
    if (others.length > 0) this.#asked.set(keyOf(call), others);
    else this.#asked.delete(keyOf(call));
    return asked;
  }
}

type Part = Exclude<Request["prompt"][number]["content"], string>[number];

/** Like the SDK, this takes an input that is no JSON object as an empty one. */
function fieldsOf(json: string): Record<string, unknown> {
  try {
    const input: unknown = JSON.parse(json);
    return typeof input === "object" && input ? (input as Record<string, unknown>) : {};
  } catch {
    return {};
  }
}
