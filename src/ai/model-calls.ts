// The SDK's model calls have no names, so this gives them some that are the same in every run. The
// third call of "agent" is "agent:3-1f0c9a4e07b2": a hash of its prompt, and one of its set-up.
import { hashOf } from "./packed.js";
import type { Model, Request } from "./reply.js";

const MODEL_CALL = /^(\d+)-([0-9a-f]{12})$/;
const PROMPT_DIGITS = 8;

export interface ModelCall {
  name: string;
  /** What the names of its tool calls start with. */
  turn: string;
}

interface Stored {
  names: ReadonlySet<string>;
  /** The replay must reach each name that is put here. */
  required: Set<string>;
}

/**
 * The model calls of one agent. A replay finds each by its prompt, since conversations side by side
 * may come in another order. If a deploy has changed the prompt, it goes by their order.
 */
export class ModelCalls {
  /** The hashes of the stored calls, by their numbers. */
  readonly #hashes = new Map<number, string>();
  /** The numbers of the stored calls, by the hash of their prompt. */
  readonly #numbers = new Map<string, number[]>();
  readonly #taken = new Set<number>();
  /** Stored calls whose reply went to a different request, keyed by the hash that did not match. */
  readonly #givenAway = new Map<string, string>();
  #firstFree = 1;

  /** Inside a step there is no `stored`: a new try may ask something else, and must be answered. */
  constructor(
    private readonly agent: string,
    private readonly stored: Stored | undefined,
  ) {
    for (const name of stored?.names ?? []) {
      const found = name.startsWith(`${agent}:`) && MODEL_CALL.exec(name.slice(agent.length + 1));
      if (found) this.#hashes.set(Number(found[1]), found[2] as string);
    }
    for (const [number, hash] of [...this.#hashes].sort(([a], [b]) => a - b)) {
      const numbers = this.#numbers.get(promptIn(hash)) ?? [];
      this.#numbers.set(promptIn(hash), numbers);
      numbers.push(number);
    }
  }

  get hasStored(): boolean {
    return this.#hashes.size > 0;
  }

  /** The call for this request, or the name of its stored call if another has taken that. */
  next(request: Request, model: Model): ModelCall | { givenAway: string } {
    const hash = hashOfCall(request, model);
    const alike = (this.#numbers.get(promptIn(hash)) ?? []).filter((n) => !this.#taken.has(n));
    const same = alike.find((number) => this.#hashes.get(number) === hash);
    const givenAway = this.#givenAway.get(hash) ?? this.#givenAway.get(promptIn(hash));
    if (givenAway && same === undefined) return { givenAway };

    while (this.#taken.has(this.#firstFree)) this.#firstFree++;
    const number = same ?? alike[0] ?? this.#firstFree;
    this.#taken.add(number);
    const storedHash = this.#hashes.get(number) ?? hash;
    const name = this.#nameOf(number, storedHash);
    if (storedHash !== hash) {
      // If a call has been removed as well, the order is no guide to which reply is whose.
      if (this.#givenAway.size === 0)
        for (const each of this.#hashes) this.stored?.required.add(this.#nameOf(...each));
      this.#givenAway.set(alike.length > 0 ? storedHash : promptIn(storedHash), name);
    }
    return { name, turn: this.stored ? `${this.agent}:${number}` : name };
  }

  #nameOf(number: number, hash: string): string {
    return `${this.agent}:${number}-${hash}`;
  }
}

const promptIn = (hash: string): string => hash.slice(0, PROMPT_DIGITS);

function hashOfCall(
  { prompt, tools, responseFormat }: Request,
  { provider, modelId }: Model,
): string {
  // In a tool loop, earlier turns are not hashed, so the cost does not grow with the conversation.
  const telling =
    prompt.at(-1)?.role === "tool"
      ? prompt.filter(
          ({ role }, i) => role === "system" || role === "user" || i >= prompt.length - 2,
        )
      : prompt;
  const setUp = [provider, modelId, tools?.map(({ name }) => name), responseFormat];
  return hashOf([prompt.length, telling], PROMPT_DIGITS) + hashOf(setUp, 4);
}
