import { NonRetryableError } from "../errors.js";
import { asFailureHandler, type Interest } from "./interest.js";

/** What a promise from `ctx` shares with those that are chained to it. */
export interface Handle {
  readonly interest: Interest;
  withdrawn: boolean;
  withdraw(): void;
}

type Callback<Given, Made> = ((given: Given) => Made | PromiseLike<Made>) | null | undefined;

/** By a race's callback, a function for each of its entries that tells it that it has lost. */
const rivals = new WeakMap<object, Set<() => void>>();
let chaining = false;

/** A promise that tells the journal whether the handler still waits for it. */
export class CallPromise<Value> extends Promise<Value> {
  handle: Handle | undefined;
  #joined = false;
  #isChained = false;

  /**
   * Nobody need await it: a rejection is recorded in the journal, and is not reported as unhandled.
   */
  static of<Value>(
    handle: Handle,
    executor: ConstructorParameters<typeof Promise<Value>>[0],
  ): CallPromise<Value> {
    const promise = new CallPromise<Value>(executor);
    promise.#chain(undefined, () => {});
    promise.handle = handle;
    return promise;
  }

  static {
    // `await`, `Promise.race` and its kin all read this first. Given `Promise`, a race then passes
    // one callback to the `then` of all its entries, which is how they are known to be rivals.
    Object.defineProperty(CallPromise.prototype, "constructor", {
      get(this: CallPromise<unknown>) {
        if (chaining || !this.handle || this.handle.withdrawn) return CallPromise;
        this.#joined = true;
        this.handle.interest.join();
        return Promise;
      },
    });
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: Callback<Value, Fulfilled>,
    onRejected?: Callback<unknown, Rejected>,
  ): Promise<Fulfilled | Rejected> {
    const { handle } = this;
    if (handle?.withdrawn) {
      const message = "The handler awaits something that has lost a ctx.race, and will never end.";
      return Promise.reject(new NonRetryableError(message)).then(onFulfilled, onRejected);
    }
    if (handle && onFulfilled) handle.interest.renew();
    // A promise that adopts this one passes both callbacks, as a race does.
    if (handle && !(onFulfilled && onRejected)) {
      handle.interest.isDeliberate = true;
      return this.#chain(onFulfilled, onRejected && asFailureHandler(onRejected));
    }
    if (!handle || !this.#joined) return this.#chain(onFulfilled, onRejected);

    this.#joined = false;
    let lost = false;
    const lose = (): void => {
      if (!lost) handle.interest.lose();
      lost = true;
    };
    if (handle.interest.bids && onFulfilled && !this.#isChained && isCalledByRace())
      handle.interest.bids.push(
        () => wins(this, onFulfilled as (value: unknown) => void) || lose(),
      );
    return this.#chain(amongRivals(onFulfilled, lose), amongRivals(onRejected, lose));
  }

  override finally(onFinally?: (() => void) | null): Promise<Value> {
    chaining = true;
    try {
      return super.finally(onFinally && asFailureHandler(onFinally));
    } finally {
      chaining = false;
    }
  }

  #chain<Fulfilled, Rejected>(
    onFulfilled: Callback<Value, Fulfilled>,
    onRejected: Callback<unknown, Rejected>,
  ): Promise<Fulfilled | Rejected> {
    chaining = true;
    const chained = super.then(onFulfilled, onRejected) as CallPromise<Fulfilled | Rejected>;
    chaining = false;
    chained.handle = this.handle;
    chained.#isChained = true;
    return chained;
  }
}

/** The same outcome, for our own use, which does not count as the handler's waiting for it. */
export function quietly<Value>(promise: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    chaining = true;
    void Promise.prototype.then.call(promise, resolve, reject);
    chaining = false;
  });
}

/** Only the stack tells a race from `Promise.all`, which calls `then` in the same way. */
function isCalledByRace(): boolean {
  const caller = new Error().stack?.split("\n")[3];
  return / (Promise|Function)\.(race|any) /.test(caller ?? "");
}

/** A race's `resolve` looks at what it is given only while the race is undecided. */
function wins(promise: Promise<unknown>, resolve: (value: unknown) => void): boolean {
  let isUndecided = false;
  resolve({
    // biome-ignore lint/suspicious/noThenProperty: it stands for the promise
    get then() {
      isUndecided = true;
      const outcome = quietly(promise);
      return outcome.then.bind(outcome);
    },
  });
  return isUndecided;
}

/** The first promise to call a shared callback has won, and the others have lost. */
function amongRivals<Given, Made>(
  callback: Callback<Given, Made>,
  lose: () => void,
): Callback<Given, Made> {
  if (typeof callback !== "function") return callback;
  const entries = rivals.get(callback) ?? new Set();
  rivals.set(callback, entries.add(lose));
  return (given) => {
    entries.delete(lose);
    for (const other of entries) other();
    entries.clear();
    return callback(given);
  };
}
