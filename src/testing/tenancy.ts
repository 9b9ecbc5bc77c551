// A holder keeps its turn through short gaps between uses, since switching holders is costly.
const LINGER_MS = 10;

/**
 * A lock that one holder at a time can use, with any number of concurrent uses. It calls `change`
 * when the holder switches.
 */
export class Tenancy<Holder> {
  #holder: Holder | undefined;
  #uses = 0;
  #changed: Promise<void> = Promise.resolve();
  #lingering: NodeJS.Timeout | undefined;
  readonly #waiting = new Map<Holder, (() => void)[]>();

  constructor(private readonly change: (from: Holder | undefined, to: Holder) => Promise<void>) {}

  get holder(): Holder | undefined {
    return this.#holder;
  }

  async during<Value>(holder: Holder, work: () => Promise<Value>): Promise<Value> {
    await new Promise<void>((begin) => {
      this.#waiting.set(holder, [...(this.#waiting.get(holder) ?? []), begin]);
      if (holder === this.#holder) this.#admit(holder);
      else if (this.#uses === 0 && !this.#lingering) this.#next();
    });
    try {
      await this.#changed;
      return await work();
    } finally {
      if (--this.#uses === 0) this.#lingering = setTimeout(() => this.#next(), LINGER_MS);
    }
  }

  /** The holder needs no more turns. */
  leave(holder: Holder): void {
    if (holder === this.#holder && this.#uses === 0) this.#next();
  }

  #next(): void {
    clearTimeout(this.#lingering);
    this.#lingering = undefined;
    const [next] = this.#waiting.keys();
    if (next === undefined) return;
    this.#changed = this.change(this.#holder, next);
    this.#holder = next;
    this.#admit(next);
  }

  #admit(holder: Holder): void {
    clearTimeout(this.#lingering);
    this.#lingering = undefined;
    for (const begin of this.#waiting.get(holder) ?? []) {
      this.#uses++;
      begin();
    }
    this.#waiting.delete(holder);
  }
}
