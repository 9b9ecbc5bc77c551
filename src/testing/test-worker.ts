import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import type { Attempt } from "../queue/attempt.js";
import type { Activity, Outcome } from "../queue/outcome.js";
import { Worker } from "../queue/worker.js";
import { Runs } from "../replay/runs.js";
import type { Entry } from "../replay/store.js";
import type { Settings } from "../settings.js";
import type { Catalog } from "../tools/catalog.js";
import type { ReplayCheck } from "./replay-check.js";

/** It keeps no run in memory, and replays at every wait. */
class TestRuns extends Runs {
  constructor(
    db: Database,
    private readonly check: ReplayCheck,
    private readonly onCall: () => void,
  ) {
    super(db);
  }

  override keep(): void {}

  called(attempt: Attempt, name: string): void {
    this.check.called(attempt, name);
    this.onCall();
  }

  mustReplay(attempt: Attempt, settled: Entry[]): boolean {
    return this.check.isUnreplayed(attempt, settled);
  }
}

/** The real worker, but `advance` counts toward its time-outs. */
export class TestWorker extends Worker {
  /** The time-outs of the steps and attempts that are running. */
  readonly timeLimits = new Set<{ leftMs: number; expire(): void }>();

  constructor(
    db: Database,
    tools: Catalog,
    settings: Settings,
    log: Log,
    watcher: Activity & { called(): void },
    private readonly check: ReplayCheck,
  ) {
    super(db, tools, settings, log, watcher, new TestRuns(db, check, watcher.called));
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

  override ended(attempt: Attempt, outcome: Outcome): Promise<void> {
    this.check.ended(attempt, outcome);
    return super.ended(attempt, outcome);
  }
}
