// The SDK's calls have no names, so these give them some that are the same in every run. The third
// model call of "agent" is "agent:3-1f0c9a4e", and its first tool call is "agent:3.1-refund".
import { createHash } from "node:crypto";
import { pack } from "./packed.js";

const MODEL_CALL = /^(\d+)-([0-9a-f]{8})$/;

function hashOf(value: unknown): string {
  return createHash("sha256")
    .update(JSON.stringify(pack(value)))
    .digest("hex")
    .slice(0, 8);
}

export interface ModelCall {
  name: string;
  /** What the names of its tool calls start with. */
  turn: string;
}

/**
 * The model calls of one agent. A replay finds each by its prompt, since conversations side by side
 * may come in another order. If a deploy has changed the prompt, it goes by their order.
 */
export class ModelCalls {
  /** The hashes of the stored calls by their numbers, and the other way round. */
  readonly #hashes = new Map<number, string>();
  readonly #numbers = new Map<string, number[]>();
  readonly #taken = new Set<number>();
  /** By hash, the stored calls whose replies went to another prompt. */
  readonly #givenAway = new Map<string, string>();
  #firstFree = 1;

  /** Inside a step there is no `stored`: a new try may ask something else, and must be answered. */
  constructor(
    private readonly agent: string,
    private readonly stored: ReadonlySet<string> | undefined,
  ) {
    for (const name of stored ?? []) {
      const found = name.startsWith(`${agent}:`) && MODEL_CALL.exec(name.slice(agent.length + 1));
      if (found) this.#hashes.set(Number(found[1]), found[2] as string);
    }
    for (const [number, hash] of [...this.#hashes].sort(([a], [b]) => b - a)) {
      const numbers = this.#numbers.get(hash) ?? [];
      this.#numbers.set(hash, numbers);
      numbers.push(number);
    }
  }

  get hasStored(): boolean {
    return this.#hashes.size > 0;
  }

  /** The call for this prompt, or the name of its stored call if another prompt has taken that. */
  next(prompt: readonly unknown[]): ModelCall | { givenAway: string } {
    // Only its ends, so that a turn costs the same however long the conversation is.
    const hash = hashOf([prompt.length, prompt.slice(0, 2), prompt.slice(2).slice(-2)]);
    const givenAway = this.#givenAway.get(hash);
    if (givenAway) return { givenAway };

    while (this.#taken.has(this.#firstFree)) this.#firstFree++;
    const number = this.#numbers.get(hash)?.pop() ?? this.#firstFree;
    this.#taken.add(number);
    const storedHash = this.#hashes.get(number) ?? hash;
    const name = `${this.agent}:${number}-${storedHash}`;
    if (storedHash !== hash) this.#givenAway.set(storedHash, name);
    return { name, turn: this.stored ? `${this.agent}:${number}` : name };
  }
}

interface ToolCall {
  toolCallId: string;
  toolName: string;
}

const keyOf = ({ toolCallId, toolName }: ToolCall): string => `${toolName} ${toolCallId}`;

/** The tool calls that models have asked for. Their ids are no names: some providers reuse them. */
export class ToolCalls {
  readonly #asked = new Map<string, string[]>();
  readonly #unasked = new Map<string, number>();

  askedIn({ turn }: ModelCall, calls: ToolCall[]): void {
    for (const [index, call] of calls.entries()) {
      const name = `${turn}.${index + 1}-${call.toolName}`;
      this.#asked.set(keyOf(call), [...(this.#asked.get(keyOf(call)) ?? []), name]);
    }
  }

  /** The name of the call, unless no model asked for it or it has been taken. */
  take(call: ToolCall): string | undefined {
    const names = this.#asked.get(keyOf(call));
    if (names?.length === 1) this.#asked.delete(keyOf(call));
    return names?.shift();
  }

  /** For a call that came in the first messages, or from a model that is not durable. */
  nameByContent(agent: string, call: ToolCall, input: unknown): string {
    const name = `${agent}:${call.toolName}-${hashOf([call.toolCallId, input])}`;
    const count = (this.#unasked.get(name) ?? 0) + 1;
    this.#unasked.set(name, count);
    return `${name}.${count}`;
  }
}
