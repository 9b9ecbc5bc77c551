import { NonRetryableError } from "../errors.js";
import type { EnclosingStep } from "./position.js";
import type { Entry, EntryKey, Wait, Write } from "./store.js";

interface CallBase extends EntryKey {
  /** What the handler gets for a settled entry. If it throws, the handler gets that. */
  read(entry: Entry): unknown;
  /** Its failure has had all its tries, so another attempt would not help. */
  final?: boolean;
}

/** Work that this process does: a step or a transaction. */
export interface Work extends CallBase {
  kind: "step";
  /** Makes one try, after `tries` that failed. It never rejects. */
  run(tries: number): Promise<Finished>;
  /** Runs inside another step. It is stored, but has no place in the order: a replay skips both. */
  runInside(outer: EnclosingStep): Promise<unknown>;
  abort(reason: Error): void;
}

/** Something that ends in the database: a sleep, a signal, a question, a message or children. */
export interface Waiting extends CallBase {
  /** The wait's row, or a function that makes the row or says why it cannot. */
  open: Wait | (() => Promise<Finished | undefined>);
  /** It is opened even if the handler ends without awaiting it, as for `ctx.start`. */
  detached?: boolean;
}

/** One use of `ctx` that the journal keeps. */
export type Call = Work | Waiting;

export interface Finished extends Write {
  /** The entry has its row already. Only `seq` may be unwritten. */
  stored?: boolean;
  /** The original error. Only the run in which it was thrown has it. */
  thrown?: { error: unknown };
}

export function isWork(call: Call): call is Work {
  return call.kind === "step";
}

export function decode({ value }: Entry): unknown {
  return value === null ? undefined : JSON.parse(value);
}

/** What a promise from `ctx` shares with those that are chained to it. */
export interface Handle {
  /** The handler has awaited it, or called `then`. */
  awaited: boolean;
  withdrawn: boolean;
  withdraw(): void;
}

export class CallPromise<Value> extends Promise<Value> {
  handle: Handle | undefined;

  /**
   * Nobody need await it: a rejection is recorded in the journal, and is not reported as unhandled.
   */
  static of<Value>(
    handle: Handle,
    executor: ConstructorParameters<typeof Promise<Value>>[0],
  ): CallPromise<Value> {
    const promise = new CallPromise<Value>(executor);
    promise.catch(() => {});
    promise.handle = handle;
    return promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    if (this.handle?.withdrawn) {
      const message = "The handler awaits something that has lost a ctx.race, and will never end.";
      return Promise.reject(new NonRetryableError(message)).then(onFulfilled, onRejected);
    }
    if (this.handle && onFulfilled) this.handle.awaited = true;
    const chained = super.then(onFulfilled, onRejected) as CallPromise<Fulfilled | Rejected>;
    chained.handle = this.handle;
    return chained;
  }
}
