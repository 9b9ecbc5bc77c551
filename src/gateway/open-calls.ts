// The requests that a connection has in flight, and which of them a server's question is for.
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import type { Answer, Form } from "../task/question.js";

export interface Question {
  /** The server's id for the question. It stays the same if the question is sent again. */
  key: string | number;
  form: Form;
}

/** `signal` aborts when the answer is no longer wanted. */
export type Ask = (question: Question, signal: AbortSignal) => Promise<Answer>;

/** A request in flight. Any request can cause a question. */
export interface Call {
  /** The tool, or the method of another request. */
  what: string;
  ask?: Ask;
  /** Sets the status of its task. */
  tell?(message: string): void;
  /** How many of its questions are open. */
  questions: number;
  ended: Promise<void>;
  end(): void;
}

/** Over HTTP, a question that arrives on a call's own stream finds that call here. */
export const enclosingCall = new AsyncLocalStorage<Call>();

export class OpenCalls {
  /** When the last call began or ended, by this process's monotonic clock. */
  usedAt = 0;
  readonly #calls = new Set<Call>();
  /** The one owner who has used the connection, or false once a second has. */
  #owner: string | false | undefined;

  begin(owner: string, what: string, ask?: Ask): Call {
    this.#owner = (this.#owner ?? owner) === owner && owner;
    this.usedAt = performance.now();
    let settle: () => void;
    const call: Call = {
      what,
      ask,
      questions: 0,
      ended: new Promise((resolve) => {
        settle = resolve;
      }),
      end: () => {
        if (this.#calls.delete(call)) this.usedAt = performance.now();
        settle();
      },
    };
    this.#calls.add(call);
    return call;
  }

  has(call: Call): boolean {
    return this.#calls.has(call);
  }

  get isIdle(): boolean {
    return this.#calls.size === 0;
  }

  /** Resolves when the calls in flight have ended. */
  async idle(): Promise<void> {
    await Promise.all([...this.#calls].map(({ ended }) => ended));
  }

  /** `known` is the asking call, if the transport or the question identifies it. */
  async route(question: Question, signal: AbortSignal, known?: Call): Promise<Answer> {
    // A server may ask long after it has answered, so no call of the past can be ruled out.
    if (!known && this.#owner === false) {
      throw new Error(
        'taskledger cannot tell whose question this is, since several owners use this server. Remove "shared" from its entry.',
      );
    }
    // All candidates have one owner. If a call ends with the question unanswered, the next shows
    // it.
    let wasShown = false;
    for (const call of known ? [known] : this.#likeliestFirst()) {
      if (!call.ask || !this.#calls.has(call) || signal.aborted) continue;
      const withdrawn = new AbortController();
      wasShown = true;
      call.questions++;
      const answer = await Promise.race([
        call.ask(question, withdrawn.signal),
        call.ended,
        once(signal, "abort", { signal: withdrawn.signal }).then(() => undefined),
      ]).finally(() => {
        call.questions--;
        withdrawn.abort();
      });
      if (answer) return answer;
    }
    if (wasShown) return { action: "cancel" };
    throw new Error("There is no task under way that could put this question to its owner.");
  }

  /** A question usually comes right after its call, and calls of one tool ask in order. */
  #likeliestFirst(): Call[] {
    const calls = [...this.#calls];
    const latest = new Map(calls.map(({ what }, index) => [what, index]));
    return calls.sort(
      (a, b) => a.questions - b.questions || (latest.get(b.what) ?? 0) - (latest.get(a.what) ?? 0),
    );
  }
}
