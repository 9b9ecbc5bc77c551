import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Settings } from "../settings.js";
import type { Catalog } from "../tools/catalog.js";
import type { QueuedTool } from "../tools/tool.js";
import { Attempt, type Execution, type Host } from "./attempt.js";
import { ClaimWatch } from "./claim-failure.js";
import { Claimer, POLL_MS } from "./claimer.js";
import { LeaseKeeper } from "./lease-keeper.js";
import { type Activity, createOutcomeSaver, type Outcome, type SaveOutcome } from "./outcome.js";
import { ProgressWriter } from "./progress-writer.js";
import { announceWorker, retireWorker } from "./register.js";
import { reportSteps } from "./report-steps.js";
import { type ClaimedTask, wakeDueTasks } from "./store.js";
import { Trial } from "./suspects.js";
import { endAttemptSpan } from "./traces.js";

const MAX_CLAIM = 1000;
// How long a stopping worker keeps trying to save, past the grace period.
const LAST_SAVE_MS = 1500;

/** Gives a worker the code to run for each attempt. replay/ implements it. */
export interface Runner {
  /** Called before the first claim. */
  start(): Promise<void>;
  executionFor(attempt: Attempt, tool: QueuedTool): Execution;
  /** Called every few seconds, to free memory. */
  trim(): void;
  /** Finds the diverged tasks that this worker's code fits, and calls `found` for each. */
  readonly rechecks: {
    readonly fitting: Set<string>;
    run(host: Host, found: () => void): Promise<void>;
    stop(): void;
  };
}

/** Claims tasks and runs them, up to `concurrency` at once. */
export class Worker implements Host {
  readonly id = `worker:${hostname()}:${process.pid}:${randomBytes(3).toString("hex")}`;
  readonly progress: ProgressWriter;
  readonly claims = new ClaimWatch(() => this.#announcer.runSoon());
  stopped = false;
  readonly #claimer: Claimer;
  readonly #roots = new Set<string>();
  readonly #leases: LeaseKeeper;
  readonly #stepReporter: Periodic;
  readonly #save: SaveOutcome;
  readonly #poller: Periodic;
  readonly #waker: Periodic;
  readonly #announcer: Periodic;
  readonly #rechecker: Periodic;
  readonly #unlisten: (() => void)[];
  #served: string[] = [];
  #started = false;
  #running = 0;
  #foundNothing = false;
  #anyDiverged = false;
  #trial: Trial | undefined;
  #onIdle: (() => void) | undefined;
  #stopping: Promise<void> | undefined;

  constructor(
    readonly db: Database,
    readonly tools: Catalog,
    readonly settings: Settings,
    readonly log: Log,
    private readonly activity: Activity,
    private readonly runner: Runner,
  ) {
    this.progress = new ProgressWriter(db, settings.maxStatusMessage, log);
    this.#claimer = new Claimer(db, this.id, settings.lease);
    this.#leases = new LeaseKeeper(db, settings.lease, log);
    this.#stepReporter = reportSteps(db, this.#leases.held, log);
    this.#save = createOutcomeSaver(db, settings, log);
    this.#poller = new Periodic(POLL_MS, log, () => this.claims.watch(this.#claim()));
    this.#waker = new Periodic(POLL_MS, log, () => this.#wake());
    this.#rechecker = new Periodic(POLL_MS, log, async () => {
      if (this.#anyDiverged) await runner.rechecks.run(this, this.#poller.runSoon);
    });
    // Three times within the half lease of silence that counts as an outage.
    this.#announcer = new Periodic(settings.lease / 6, log, () => this.#announce());
    this.#unlisten = [
      db.hints.on("queued", this.#poller.runSoon),
      db.hints.on("signalled", this.#waker.runSoon),
      tools.onChange(() => {
        this.#listTools();
        this.#announcer.runSoon();
        this.#poller.runSoon();
      }),
    ];
    this.#listTools();
  }

  async start(): Promise<void> {
    try {
      await this.runner.start();
      await this.#announce();
    } catch (error) {
      // The caller never gets this worker, and so could not stop it.
      void this.stop();
      throw error;
    }
    this.#started = true;
    this.#waker.runSoon();
    this.#poller.runSoon();
  }

  /** Lets running attempts finish for the grace period, then hands the rest back. */
  stop(): Promise<void> {
    this.#stopping ??= this.#drain();
    return this.#stopping;
  }

  timeLimit(ms: number, expire: () => void): () => void {
    const timer = setTimeout(expire, ms);
    return () => clearTimeout(timer);
  }

  async ended(attempt: Attempt, outcome: Outcome): Promise<void> {
    const { task, execution } = attempt;
    const ranMs = performance.now() - attempt.startedAt;
    this.#running--;
    // The slot is free before the outcome is saved, so the next claim overlaps the save.
    if (!this.#foundNothing || this.#trial) this.#poller.runSoon();

    // The log is stored first, so that whoever sees the task's end can read all that led to it.
    const logging = execution?.ended(outcome);
    if (outcome.kind === "handed back") await this.progress.flush(attempt);
    if (logging) await logging;

    const ending = await this.#save(attempt, outcome);
    if (attempt.span) endAttemptSpan(attempt.span, outcome, ending);
    this.#leases.held.delete(attempt);
    this.activity.ended(task.tool, ending, ranMs);
    if (ending === "retrying" || ending === "waiting") this.#waker.runSoon();
    if (this.#leases.held.size === 0) this.#onIdle?.();

    const policy = execution?.tool.policy;
    const rootId = task.extra?.rootId;
    const succeeded = outcome.kind === "completed" && outcome.toolError === null;
    // Its end may have woken its parent, started the next of a map, or started an onFailure task.
    if (rootId && ending !== "waiting") this.#tellFamily(rootId);
    else if (policy?.onFailure && !succeeded) this.db.hints.send("queued");
    // The task may be queued again already, or have made way for one that was held back.
    const madeWay = policy?.concurrency !== undefined || policy?.limits !== undefined;
    if (!this.#foundNothing || madeWay || ending !== "completed") this.#poller.runSoon();
  }

  /** Sends one round of hints for all the children that were saved together. */
  #tellFamily(rootId: string): void {
    if (this.#roots.size === 0) {
      setImmediate(() => {
        this.db.hints.send("queued");
        this.db.hints.send("changed", [...this.#roots]);
        this.#roots.clear();
        this.#waker.runSoon();
      });
    }
    this.#roots.add(rootId);
  }

  /** Only the tools known here, or a rolling deploy would fail the new ones. */
  #listTools(): void {
    const queued = [...this.tools.values()].filter((tool) => tool.kind === "queued");
    this.#served = queued.map((tool) => tool.name);
  }

  async #wake(): Promise<number | undefined> {
    const { nextMs, anyDiverged } = await wakeDueTasks(this.db, this.id);
    this.#anyDiverged = anyDiverged;
    if (!anyDiverged) this.runner.rechecks.fitting.clear();
    return nextMs ?? undefined;
  }

  async #claim(): Promise<number | undefined> {
    // Yield once, so that all the attempts that end together free their slots before the claim.
    if (this.#leases.held.size > 0) await nextTurn();
    this.#foundNothing = false;
    await this.#claimer.undoUnanswered();
    if (this.#trial?.goesOn(this.#running)) return;
    this.#trial = undefined;

    const { concurrency } = this.settings;
    const unsavedRoom = 2 * concurrency - this.#leases.held.size;
    const wanted = Math.min(concurrency - this.#running, unsavedRoom, MAX_CLAIM);
    if (wanted <= 0 || this.#served.length === 0 || !this.#started || this.#stopping) return;

    const fitting = [...this.runner.rechecks.fitting];
    const claim = await this.#claimer.claim(wanted, this.#served, fitting);
    if (!claim) return 0;
    for (const task of claim.tasks) this.#take(task, claim.token, claim.heldUntil);
    this.#foundNothing = claim.emptyForMs !== undefined;
    return claim.emptyForMs ?? 0;
  }

  #take(task: ClaimedTask, token: number, heldUntil: number): void {
    const attempt = new Attempt(task, this.id, token, heldUntil, this);
    this.runner.rechecks.fitting.delete(task.id);
    this.#running++;
    this.#leases.held.add(attempt);
    this.activity.started(task.tool, task.waitedMs);
    if (task.extra?.failedTrials === undefined) this.#begin(attempt);
    else this.#trial = new Trial(attempt, this.settings.lease, () => this.#begin(attempt));
  }

  #begin(attempt: Attempt): void {
    const { task } = attempt;
    const tool = this.tools.get(task.tool);
    this.log.debug({ taskId: task.id, tool: task.tool, attempt: task.attempt }, "attempt started");
    // It may have left the catalog since the claim.
    if (tool?.kind !== "queued") attempt.end({ kind: "handed back" });
    else attempt.begin(this.runner.executionFor(attempt, tool));
  }

  #announce(): Promise<void> {
    const { concurrency, lease } = this.settings;
    this.runner.trim();
    return announceWorker(this.db, {
      id: this.id,
      tools: this.#served,
      concurrency,
      leaseMs: lease,
      cannotRenew: this.#leases.cannotRenew,
      claimError: this.claims.failure?.detail ?? null,
    });
  }

  async #drain(): Promise<void> {
    for (const unlisten of this.#unlisten) unlisten();
    this.runner.rechecks.stop();
    const stoppedClaiming = Promise.all([
      this.#rechecker.stop(),
      this.#poller.stop(),
      this.#waker.stop(),
      this.#announcer.stop(),
    ]);
    const graceEnds = performance.now() + this.settings.shutdownGrace;
    await stoppedClaiming;
    const retired = Promise.allSettled([
      this.#claimer.undoUnanswered(true),
      retireWorker(this.db, this.id),
    ]);

    // A suspect may be claimed and not yet started.
    for (const attempt of this.#leases.held)
      if (!attempt.execution) attempt.end({ kind: "handed back" });
    await this.#idle(graceEnds - performance.now());
    let kept = this.#handBack();
    if (kept.length > 0)
      this.log.warn(
        { taskIds: kept },
        "waiting for calls that cannot be repeated; a second signal gives them up",
      );
    for (; kept.length > 0; kept = this.#handBack()) await this.#idle(POLL_MS);
    await this.#idle(LAST_SAVE_MS);
    for (const attempt of this.#leases.held) attempt.lose();
    await Promise.all([this.#leases.stop(), this.progress.stop(), retired]);
    await this.#stepReporter.stop();
    this.stopped = true;
  }

  /** Returns the ids of the tasks that must finish here. */
  #handBack(): string[] {
    const running = [...this.#leases.held].filter(({ over }) => !over);
    // No grace at all asks for a stop at once, as a program that has no second signal may need.
    const keeps = this.settings.shutdownGrace > 0;
    const kept = new Set(running.filter(({ execution }) => keeps && execution?.mustFinish));
    for (const attempt of running)
      if (!kept.has(attempt)) attempt.abort("The worker is shutting down", { kind: "handed back" });
    return [...kept].map(({ id }) => id);
  }

  /** Waits until no lease is held, but no longer than `ms`. */
  async #idle(ms: number): Promise<void> {
    if (this.#leases.held.size === 0) return;
    const idle = new AbortController();
    this.#onIdle = () => idle.abort();
    await delay(Math.max(ms, 0), undefined, { signal: idle.signal }).catch(() => {});
  }
}
