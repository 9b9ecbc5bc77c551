import { persist } from "../db/persist.js";
import type { Attempt } from "../queue/attempt.js";
import { divergeParked } from "./diverged.js";
import { strayed } from "./divergence.js";
import type { EntryKey } from "./entry.js";

interface Parked {
  readonly attempt: Attempt;
  fit(text: string): string;
  warn(fields: object, line: string): void;
}

/**
 * The time from when a run asks to park its task, until it is refused that or gets the task back.
 * The handler gets no outcome meanwhile, so if it goes on, it has awaited something outside a step.
 */
export class Parking {
  #isParked = false;
  #did: string | undefined;

  constructor(
    private readonly run: Parked,
    private readonly waits: EntryKey[],
    private readonly onDiverged: () => void,
  ) {}

  get hasStrayed(): boolean {
    return this.#did !== undefined;
  }

  parked(): void {
    this.#isParked = true;
    void this.#stopIfStrayed();
  }

  handlerDid(what: string): void {
    if (this.hasStrayed) return;
    this.#did = what;
    void this.#stopIfStrayed();
  }

  async #stopIfStrayed(): Promise<void> {
    if (!this.#isParked || this.#did === undefined) return;
    const { run } = this;
    const { host, task, worker } = run.attempt;
    const cause = run.fit(strayed(task.tool, this.#did, this.waits));
    const until = performance.now() + host.settings.lease;
    try {
      const stop = () => divergeParked(host.db, task, worker, cause);
      if (!(await persist(stop, () => performance.now() < until))) return;
      this.onDiverged();
      run.warn({ cause }, "task diverged");
    } catch (err) {
      if (!host.stopped) run.warn({ cause, err }, "a task could not be marked as diverged");
    }
  }
}
