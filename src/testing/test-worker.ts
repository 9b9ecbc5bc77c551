import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import type { Attempt } from "../queue/attempt.js";
import type { Activity, Outcome } from "../queue/outcome.js";
import { Worker } from "../queue/worker.js";
import type { Entry } from "../replay/store.js";
import type { Settings } from "../settings.js";
import type { Catalog } from "../tools/catalog.js";
import type { ReplayCheck } from "./replay-check.js";

/** The real worker, but it replays at every wait, and `advance` counts toward its time-outs. */
export class TestWorker extends Worker {
  protected override readonly keepsRuns = false;
  /** The time-outs of the steps and attempts that are running. */
  readonly timeLimits = new Set<{ leftMs: number; expire(): void }>();

  constructor(
    db: Database,
    tools: Catalog,
    settings: Settings,
    log: Log,
    private readonly watcher: Activity & { called(): void },
    private readonly check: ReplayCheck,
  ) {
    super(db, tools, settings, log, watcher);
  }

  override timeLimit(ms: number, expire: () => void): () => void {
    const limit = {
      leftMs: ms,
      expire() {
        lift();
        expire();
      },
    };
    const liftReal = super.timeLimit(ms, limit.expire);
    const lift = (): void => {
      liftReal();
      this.timeLimits.delete(limit);
    };
    this.timeLimits.add(limit);
    return lift;
  }

  called(attempt: Attempt, name: string): void {
    this.check.called(attempt, name);
    this.watcher.called();
  }

  mustReplay(attempt: Attempt, settled: Entry[]): boolean {
    return this.check.isUnreplayed(attempt, settled);
  }

  override ended(attempt: Attempt, outcome: Outcome): Promise<void> {
    this.check.ended(attempt, outcome);
    return super.ended(attempt, outcome);
  }
}
