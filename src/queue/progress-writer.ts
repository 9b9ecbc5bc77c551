import { setTimeout as delay } from "node:timers/promises";
import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { fitText } from "../text.js";
import type { Progress } from "../tools/context.js";
import { type Lease, type ProgressReport, saveProgress } from "./store.js";

// Often enough to look live, however often handlers report.
const PAUSE_MS = 100;

/** An attempt. Once it is over, what it has reported is dropped. */
type Reporter = Lease & { readonly over: boolean };

/** Writes the latest progress of all of a worker's attempts in one statement. */
export class ProgressWriter {
  readonly #unsaved = new Map<Reporter, Progress>();
  readonly #writer: Periodic;

  constructor(
    private readonly db: Database,
    private readonly maxMessage: number,
    log: Log,
  ) {
    this.#writer = new Periodic(1000, log, () => this.#write());
  }

  report(attempt: Reporter, { progress, total, message }: Progress): void {
    this.#unsaved.set(attempt, { progress, total, message: textOf(message) });
    this.#writer.runSoon();
  }

  /**
   * Writes an attempt's latest report now, because the task will show it for as long as it waits.
   */
  async flush(attempt: Reporter): Promise<void> {
    const report = this.#unsaved.get(attempt);
    if (report) await saveProgress(this.db, [this.#toReport(attempt, report)]).catch(() => {});
  }

  stop(): Promise<void> {
    return this.#writer.stop();
  }

  async #write(): Promise<number | undefined> {
    for (const attempt of this.#unsaved.keys()) if (attempt.over) this.#unsaved.delete(attempt);
    if (this.#unsaved.size === 0) return;

    const sent = new Map(this.#unsaved);
    const reports = [...sent].map(([attempt, report]) => this.#toReport(attempt, report));
    for (const { lease } of await saveProgress(this.db, reports)) {
      const attempt = lease as Reporter;
      if (this.#unsaved.get(attempt) === sent.get(attempt)) this.#unsaved.delete(attempt);
    }
    await delay(PAUSE_MS);
    return 0;
  }

  #toReport(lease: Reporter, report: Progress): ProgressReport {
    const [progress = null, total = null] = [report.progress, report.total].map((amount) =>
      Number.isFinite(amount) ? amount : null,
    );
    const count = total === null ? `${progress ?? "Working"}` : `${progress ?? 0} of ${total}`;
    return {
      lease,
      progress,
      total,
      message: fitText(report.message ?? count, this.maxMessage),
    };
  }
}

/** Whatever a handler gave as its message. One that cannot be made a string is left out. */
function textOf(message: unknown): string | undefined {
  try {
    return message === undefined || message === null ? undefined : String(message);
  } catch {
    return undefined;
  }
}
