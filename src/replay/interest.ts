/** Whether a `catch` or `finally` callback on a promise of `ctx` is running. */
let handlingFailure = false;

export function asFailureHandler<Given extends unknown[], Made>(
  callback: (...given: Given) => Made,
): (...given: Given) => Made {
  return (...given) => {
    handlingFailure = true;
    try {
      return callback(...given);
    } finally {
      handlingFailure = false;
    }
  };
}

/** What is known of whether the handler waits for a call. */
export class Interest {
  /** The call is an entry of a `ctx.race`. */
  isRaced = false;
  /** The handler has awaited it, or called `then`. */
  awaited = false;
  /** The handler has made it in answer to a failure, or has given it a callback of its own. */
  isDeliberate = handlingFailure;
  /** How many outcomes the handler had got when it last began to wait for it. */
  heededAfter = 0;
  onChange: (() => void) | undefined;
  /** For a `receive`, a function for each of its races, which tries to make it the winner. */
  bids: (() => void)[] | undefined;
  #waiters = 0;
  #hasLost = false;

  /** Only races have waited for it, and it has lost them all. */
  get gone(): boolean {
    return this.#hasLost && this.#waiters === 0;
  }

  /** The handler has called `then`, which may only be the start of a chain. */
  renew(): void {
    this.awaited = true;
    this.#hasLost = false;
    this.onChange?.();
  }

  /** An `await` waits for it, or one of `Promise.race` and its kin. */
  join(): void {
    this.#waiters++;
    this.renew();
  }

  /** Tries to win each of its races, and returns whether anything still waits for it. */
  claim(): boolean {
    for (const bid of this.bids?.splice(0) ?? []) bid();
    return !this.gone;
  }

  lose(): void {
    this.#hasLost = true;
    this.#waiters--;
    if (this.gone) this.onChange?.();
  }
}
