import { setTimeout as delay } from "node:timers/promises";
import type { Log } from "../log.js";
import { wakeDueTasks } from "../queue/store.js";
import { applyDeadlines, sweepUndos } from "../queue/sweeper.js";
import { listDiverged, readTasks } from "../replay/diverged.js";
import { misfitOf } from "../replay/misfit.js";
import { parseSettings } from "../settings.js";
import type { Catalog } from "../tools/catalog.js";
import type { QueuedTool } from "../tools/tool.js";
import {
  hasLiveAttempts,
  hasWork,
  isAnyHeld,
  msToNextEvent,
  readDivergence,
  waitsBesideStep,
  waitsForEarlierWork,
} from "./pending.js";
import type { RunDatabase } from "./run-database.js";
import { TestWorker } from "./test-worker.js";

export const ACTOR = "test";
// A lease that outlasts a pause in the debugger.
export const SETTINGS = parseSettings({
  lease: 3_600_000,
  shutdownGrace: 0,
  publicUrl: "https://taskledger.test",
});

const TICK_MS = 20;
// About a second. Ticks are counted, so that a busy machine cannot make a step seem to hang.
const HANGING_TICKS = 50;
// Postgres counts in microseconds.
const INSTANT_MS = 0.001;

/** Runs a test's tasks and moves its clock. It has a worker only while there is work. */
export class Engine {
  /** `strict`: until a deploy, a replay that skips a stored call is a bug in the handler. */
  readonly #kit = {
    strict: true,
    called: (): void => {
      this.#quietTicks = 0;
    },
  };
  #worker: TestWorker | undefined;
  #running = 0;
  #quietTicks = 0;
  #onEnded: (() => void) | undefined;

  constructor(
    private readonly db: RunDatabase,
    private readonly tools: Catalog,
    private readonly log: Log,
  ) {}

  /**
   * Runs until every task waits or has ended. Unless `patient`, it also returns when a step hangs
   * while a time-out or a wait is open, since only the test can trigger those.
   */
  async settle({ patient = false } = {}): Promise<void> {
    await this.#prod();
    while (this.#worker) {
      if (this.#running === 0 && !(await this.#hasWork())) break;
      if (!patient && this.#quietTicks >= HANGING_TICKS) {
        if (await this.#canBeEnded()) return;
        this.#quietTicks = 0;
      }
      await this.#tick();
    }
    await this.stop();
    const cause = await readDivergence(this.db);
    if (cause !== undefined) throw new Error(`The task has diverged. ${cause}`);
  }

  /** Stops the worker, as a deploy would, and replays every waiting task in the new code. */
  async deploy(replaceTools: () => Promise<void>): Promise<void> {
    await this.stop();
    await replaceTools();
    this.#kit.strict = false;
    const { db, tools, log } = this;
    const diverged = await listDiverged(db);
    await db.query(
      "select taskledger._wake(id) from taskledger.tasks where waiting_for is not null",
    );
    for (const task of await readTasks(
      db,
      diverged.map(({ id }) => id),
    )) {
      const tool = tools.get(task.tool) as QueuedTool;
      if (!(await misfitOf({ db, tools, log, settings: SETTINGS }, tool, task)))
        await db.query("select taskledger._end_divergence($1)", [task.id]);
    }
    await this.settle();
  }

  /** Stops at each timer on the way, so that what follows one starts at the right time. */
  async advance(ms: number): Promise<void> {
    await this.settle();
    for (let leftMs = ms; leftMs >= INSTANT_MS / 2; ) {
      const limits = [...(this.#worker?.timeLimits ?? [])];
      const next = (await msToNextEvent(this.db)) ?? leftMs;
      const due = Math.min(leftMs, next, ...limits.map((limit) => limit.leftMs));
      const hopMs = Math.max(due, INSTANT_MS);
      leftMs -= hopMs;
      // A deadline applies only once the clock is past it, so overshoot and step back.
      await this.#moveClock(hopMs + INSTANT_MS);
      await applyDeadlines(this.db);
      await this.#moveClock(-INSTANT_MS);
      for (const limit of limits) {
        limit.leftMs -= hopMs;
        if (limit.leftMs < INSTANT_MS && this.#worker?.timeLimits.has(limit)) limit.expire();
      }
      await this.settle();
    }
  }

  async stop(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.stop();
  }

  async #prod(): Promise<void> {
    if (this.#worker) {
      // Give a hanging step a few more ticks to react to what the test has just done.
      this.#quietTicks = Math.min(this.#quietTicks, HANGING_TICKS - 5);
      await wakeDueTasks(this.db, ACTOR);
      for (const kind of ["queued", "changed"] as const) this.db.hints.send(kind);
    } else if (await this.#hasWork()) {
      this.#worker = this.#newWorker();
      await this.#worker.start();
    }
  }

  /** A step that an undo waits for, and that hangs after its abort, counts as killed. */
  async #hasWork(): Promise<boolean> {
    for (let ticks = 0; !(await hasWork(this.db)); ticks++) {
      if (!(await waitsForEarlierWork(this.db))) return false;
      if (ticks === HANGING_TICKS) await this.db.query("delete from taskledger.live_attempts");
      if ((await sweepUndos(this.db)) > 0) continue;
      if (!(await hasLiveAttempts(this.db))) return hasWork(this.db);
      await delay(TICK_MS);
    }
    return true;
  }

  #newWorker(): TestWorker {
    const stir = (change: number): void => {
      this.#running += change;
      this.#quietTicks = 0;
      if (change < 0) this.#onEnded?.();
    };
    const watcher = {
      started: () => stir(1),
      ended: () => stir(-1),
      leaseLapsed() {},
    };
    return new TestWorker(this.db, this.tools, SETTINGS, this.log, watcher, this.#kit);
  }

  async #tick(): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#onEnded = resolve;
      timer = setTimeout(resolve, TICK_MS);
    });
    clearTimeout(timer);
    if (this.#running > 0 && this.db.isIdle()) this.#quietTicks++;
  }

  async #canBeEnded(): Promise<boolean> {
    if (!(await isAnyHeld(this.db))) return false;
    return Boolean(this.#worker?.timeLimits.size) || (await waitsBesideStep(this.db));
  }

  async #moveClock(ms: number): Promise<void> {
    await this.db.query("update taskledger.test_clock set at = at + taskledger._ms($1)", [ms]);
  }
}
