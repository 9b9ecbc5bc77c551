/** Lets a few jobs run at once, and the rest in the order that they came. */
export class Turns {
  readonly #waiting: { start(): void; reject(error: unknown): void }[] = [];

  constructor(private free: number) {}

  async take<Value>(job: () => Promise<Value>): Promise<Value> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((start, reject) => this.#waiting.push({ start, reject }));
    try {
      return await job();
    } finally {
      const next = this.#waiting.shift();
      if (next) next.start();
      else this.free++;
    }
  }

  rejectWaiting(error: unknown): void {
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }
}
