import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import type { Activity } from "../queue/outcome.js";
import { Worker } from "../queue/worker.js";
import type { Shared } from "../replay/run.js";
import { Runs } from "../replay/runs.js";
import type { Settings } from "../settings.js";
import type { Catalog } from "../tools/catalog.js";

/** It keeps no run in memory, and replays at every wait. */
class TestRuns extends Runs {
  constructor(
    db: Database,
    readonly kit: Shared["kit"],
  ) {
    super(db);
  }

  override keep(): void {}
}

/** The real worker, except that `advance` also moves its time-outs. */
export class TestWorker extends Worker {
  /** The time-outs of the steps and attempts that are running. */
  readonly timeLimits = new Set<{ leftMs: number; expire(): void }>();

  constructor(
    db: Database,
    tools: Catalog,
    settings: Settings,
    log: Log,
    activity: Activity,
    kit: Shared["kit"],
  ) {
    super(db, tools, settings, log, activity, new TestRuns(db, kit));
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
}
