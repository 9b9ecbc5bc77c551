import { isOutage } from "./errors.js";
import type { Log } from "./log.js";

/** A background job that never overlaps itself and outlives its errors. */
export class Periodic {
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;
  #again = false;
  #stopped = false;

  /** `job` may return how many milliseconds to wait, when that is less than `everyMs`. */
  constructor(
    private readonly everyMs: number,
    private readonly log: Log,
    private readonly job: () => Promise<number | undefined> | Promise<void>,
  ) {
    this.#schedule(everyMs);
  }

  /** Runs the job now, or again as soon as the present run ends. */
  readonly runSoon = (): void => {
    if (this.#stopped) return;
    if (this.#running) this.#again = true;
    else this.#running = this.#run();
  };

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    await this.#running;
  }

  async #run(): Promise<void> {
    clearTimeout(this.#timer);
    let waitMs = this.everyMs;
    try {
      waitMs = Math.min(waitMs, (await this.job()) ?? waitMs);
    } catch (error) {
      // An outage is logged once, by the database layer, and not by every job.
      if (!isOutage(error)) this.log.error({ err: error }, "a background job failed");
      this.#again = false;
    }
    this.#running = undefined;
    if (this.#again || waitMs <= 0) {
      this.#again = false;
      this.runSoon();
    } else {
      this.#schedule(waitMs);
    }
  }

  #schedule(ms: number): void {
    if (!this.#stopped) this.#timer = setTimeout(this.runSoon, ms);
  }
}
