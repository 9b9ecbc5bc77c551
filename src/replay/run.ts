import { getEventListeners } from "node:events";
import type { z } from "zod";
import { describeIssues, LedgerError, NonRetryableError, retryAfterOf } from "../errors.js";
import { RunLog } from "../logs/run-log.js";
import type { LogWriter } from "../logs/store.js";
import { type Attempt, type Execution, type Host, never } from "../queue/attempt.js";
import { failed, type Outcome, outcomeOf, retryAfter } from "../queue/outcome.js";
import { isFirstRun } from "../queue/store.js";
import { checkStoredNumbers } from "../task/payload.js";
import { readLargeArguments } from "../task/read.js";
import { fitText } from "../text.js";
import type { Progress, TaskLogger } from "../tools/context.js";
import { parseArguments, type QueuedTool } from "../tools/tool.js";
import { inSpan } from "../traces.js";
import type { Call, Work } from "./call.js";
import type { CallPromise } from "./call-promise.js";
import type { Divergence, Leeway } from "./course.js";
import { type Ending, offCourse } from "./divergence.js";
import { type Driven, Driver } from "./driver.js";
import type { Entry, WaitReply, WaitRequest, Write } from "./entry.js";
import type { Interest } from "./interest.js";
import type { Journal } from "./journal.js";
import { LiveAttempt } from "./live-attempt.js";
import { admitCall } from "./names.js";
import { Parking } from "./parking.js";
import { enclosingStep, Positions } from "./position.js";
import { RunWrites } from "./run-writes.js";
import {
  checkWaits,
  type JournalWriter,
  type LiveRenewer,
  loadJournal,
  type RetryPolicy,
} from "./store.js";

/** What all the runs of one worker share. */
export interface Shared {
  readonly writeJournal: JournalWriter;
  readonly writeLogs: LogWriter;
  readonly renewLive: LiveRenewer;
  readonly defaultRetry: RetryPolicy;
  /** Calls the handler. `given` are its arguments before they were parsed. */
  invoke(run: Run, args: unknown, given: unknown): unknown;
  /** The run's task has parked, and its handler is still in memory. */
  keep?(run: Run): void;
  readonly rechecks?: { noteMisfit(id: string, tool: QueuedTool, strayed: boolean): void };
  /** The test kit replays at every wait. `strict` says that the code has not changed. */
  readonly kit?: { readonly strict: boolean; called(): void };
}

const isBeginning = ({ kind }: Entry): boolean => kind === "began";

/** One run of a handler, from its first line. If it is kept while it waits, it spans leases. */
export class Run implements Execution, Driven {
  readonly isDry: boolean = false;
  /** Its handler does much between its calls, so it is worth keeping however short its journal. */
  replaysSlowly = false;
  /** Set while an undo would have to wait for this attempt. */
  live: LiveAttempt | undefined;
  #controller: AbortController | undefined;
  /** Apart from the signal, which only the handler's own code listens to. */
  #abortListeners: Set<(reason: Error) => void> | undefined;
  #driver: Driver | undefined;
  #log: RunLog | undefined;
  #names: Set<string> | undefined;
  #holds: Set<Promise<unknown>> | undefined;
  #runWrites: RunWrites | undefined;
  #handler: "running" | "refused" | "ended" = "running";
  #parking: Parking | undefined;
  /** The last progress reported outside a step, which a replay would report again. */
  #progress: Progress | undefined;

  constructor(
    readonly shared: Shared,
    readonly tool: QueuedTool,
    public attempt: Attempt,
  ) {}

  get host(): Host {
    return this.attempt.host;
  }

  // The signal, journal and log are made on first use, since most handlers need none of them.
  get signal(): AbortSignal {
    const step = enclosingStep(this);
    if (step) step.tookSignal = true;
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get driver(): Driver {
    this.#driver ??= new Driver(this);
    return this.#driver;
  }

  get log(): RunLog {
    this.#log ??= new RunLog(this, new Positions(this), this.shared.writeLogs);
    return this.#log;
  }

  get #writes(): RunWrites {
    this.#runWrites ??= new RunWrites(this.shared.writeJournal);
    return this.#runWrites;
  }

  get logger(): TaskLogger {
    return this.log.logger;
  }

  get lastSeq(): number {
    return this.#driver?.journal.lastSeq ?? -1;
  }

  get leeway(): Leeway {
    return this.tool.findsItsOwnPlace ? "any" : this.shared.kit?.strict ? "none" : "on the way";
  }

  /** The handler has gone on while its task was parked, so this run cannot be resumed. */
  get strayed(): boolean {
    return this.#parking?.hasStrayed ?? false;
  }

  get held(): boolean {
    return Boolean(this.#holds?.size);
  }

  get heedsAbort(): boolean {
    if (this.tool.outlastsOutages) return false;
    const running = this.#driver?.journal.running ?? [];
    if (running.some((work) => work.heedsAbort)) return true;
    if (!this.#controller || this.#handler === "ended") return false;
    // A step that the abort would not reach would only lose its value, and run a second time.
    return running.length === 0 || getEventListeners(this.#controller.signal, "abort").length > 0;
  }

  get steps(): Work[] {
    return this.#driver?.journal.running ?? [];
  }

  get mustFinish(): boolean {
    return Boolean(this.#controller && this.tool.mustFinish?.(this.#controller.signal));
  }

  execute(attempt: Attempt): void {
    if (attempt === this.attempt) return void inSpan(attempt.span, () => this.#start());
    this.attempt = attempt;
    this.#parking = undefined;
    if (this.#progress) this.host.progress.report(attempt, this.#progress);
    if (this.live) void this.hold(this.#enter());
    this.driver.recheck();
  }

  async #start(): Promise<void> {
    const { host, attempt } = this;
    let returned: unknown;
    let ending: Ending = { how: "returned" };
    let validated = false;
    try {
      const { id, arguments: inline, extra } = attempt.task;
      const json =
        inline ??
        (await attempt.persist(() => readLargeArguments(host.db, id, extra?.argumentBytes)));
      const given: unknown = JSON.parse(json);
      const args = await this.parse(given);
      checkStoredNumbers(json, "arguments");
      validated = true;
      if (extra?.undoWaits) await this.hold(this.#enter());
      returned = await this.invoke(args, given);
      if (Object(returned).isError === true)
        ending = { how: "returned an error result", thrown: returned };
    } catch (thrown) {
      ending = { how: "threw", thrown };
    }
    this.goesOn(ending.how);
    this.#handler = "ended";
    if (this.attempt.over) return;

    if (this.#holds) await Promise.allSettled(this.#holds);
    // Even a run that made no call may have left out those of an earlier one.
    const hasJournal = this.#driver !== undefined || !isFirstRun(attempt.task);
    const verdict = hasJournal ? await this.driver.close(ending) : undefined;
    if (ending.how !== "threw")
      return this.attempt.end(await outcomeOf(this.tool, returned, host.settings));
    const { thrown } = ending;
    const afterMs = verdict?.final ? undefined : retryAfterOf(thrown);
    if (afterMs !== undefined) return this.attempt.end(retryAfter(thrown, afterMs, host.settings));
    const badArguments = !validated && thrown instanceof LedgerError;
    this.attempt.end(failed(thrown, host.settings, { badArguments, ...verdict }));
  }

  protected parse(given: unknown): unknown {
    return parseArguments(this.tool, given);
  }

  protected invoke(args: unknown, given: unknown): unknown {
    return this.shared.invoke(this, args, given);
  }

  /** Records the attempt before it can do anything that an undo must wait for. */
  async #enter(): Promise<void> {
    if (this.isDry) return;
    if (this.live?.attempt !== this.attempt) {
      const { attempt } = this;
      this.live = new LiveAttempt(
        attempt,
        this.shared.renewLive,
        () => attempt === this.attempt && this.#runsOwnCode,
      );
      for (const step of this.#driver?.journal.running ?? []) this.live.watch(step);
    }
    await this.live.entered;
  }

  get #runsOwnCode(): boolean {
    const awaitsUs = this.held || this.#driver?.isDelivering || this.#driver?.journal.hasPending;
    return this.#handler === "running" && !awaitsUs;
  }

  rests(): void {
    if (!this.live || this.#handler !== "running") return;
    const { isAwaited, past } = this.driver.journal;
    if (!isAwaited && this.lastSeq === past.nextSeq - 1) this.live.noteTail(this.lastSeq);
  }

  ended(outcome: Outcome): Promise<unknown> | undefined {
    if (outcome.kind === "parked") this.shared.keep?.(this);
    if (outcome.kind === "failed") this.log.failed(outcome.thrown, null);
    const logging = this.#log?.flush();
    if (outcome.kind === "interrupted") {
      const storing = this.#writes.storeValues(this.attempt, this.#driver?.journal.unstored ?? []);
      return Promise.allSettled([logging, storing, this.live?.leave()]);
    }
    return this.live ? Promise.all([logging, this.live.leave()]) : logging;
  }

  async load(): Promise<Entry[]> {
    const { attempt, host } = this;
    if (isFirstRun(attempt.task)) return [];
    const entries = await attempt.persist(() => loadJournal(host.db, attempt.id));
    if (entries.some(isBeginning)) await this.#enter();
    return entries;
  }

  write(writes: Write[]): Promise<unknown> {
    const written = this.#writes.send(this.attempt, writes);
    if (!this.live && !writes.some(isBeginning)) return written;
    return written.then(() => this.#enter()).then(() => this.live?.stored(writes));
  }

  async checkWaits(request: WaitRequest): Promise<WaitReply> {
    const { attempt } = this;
    const { db, progress } = this.host;
    if (request.park) {
      const noteStray = (): void => this.shared.rechecks?.noteMisfit(attempt.id, this.tool, true);
      this.#parking = new Parking(this, request.open, noteStray);
      // The log is stored too, because the next run skips the lines that it finds stored.
      await Promise.all([progress.flush(attempt), this.#log?.flush()]);
    }
    attempt.parking = request.park;
    const reply = await attempt.persist(() => checkWaits(db, attempt, request));
    attempt.parking = false;
    if (reply.parked || request.opened.length + request.withdrawn.length > 0) {
      const rootId = attempt.task.extra?.rootId;
      db.hints.send("changed", rootId ? [attempt.id, rootId] : [attempt.id]);
    }
    if (reply.parked) {
      attempt.end({ kind: "parked" });
      this.#parking?.parked();
    } else {
      this.#parking = undefined;
      if (this.#mustReplay(reply.settled)) attempt.end({ kind: "handed back" });
    }
    return reply;
  }

  replayed(_callsAnew: boolean): void {}

  diverged({ expected, instead }: Divergence): void {
    const cause = this.fit(offCourse(this.tool.name, expected, instead));
    this.shared.rechecks?.noteMisfit(this.attempt.id, this.tool, false);
    // As at a wait, `ctx.signal` stays as it is: the task's work is still wanted.
    this.attempt.end({ kind: "diverged", cause });
    this.driver.abort(new DOMException("The task has diverged", "AbortError"));
  }

  /** Notes that the handler has done something, which is a divergence if its task is parked. */
  goesOn(what: string): void {
    if (this.#handler !== "ended") this.#parking?.handlerDid(what);
  }

  abort(reason: Error): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
    for (const listener of this.#abortListeners ?? []) listener(reason);
    this.#abortListeners = undefined;
    this.#driver?.abort(reason);
  }

  /** Returns a function that stops listening. */
  onAbort(listener: (reason: Error) => void): () => void {
    this.#abortListeners = (this.#abortListeners ?? new Set()).add(listener);
    return () => this.#abortListeners?.delete(listener);
  }

  report(progress: Progress): void {
    this.host.progress.report(this.attempt, progress);
    if (!enclosingStep(this)) this.#progress = { ...progress };
  }

  freeName(name: string): void {
    this.#names?.delete(name);
  }

  /** Enters a step or a wait in the journal. */
  call<Value>(call: Call, interest?: Interest): CallPromise<Value> {
    const outer = enclosingStep(this);
    this.#names ??= new Set();
    admitCall(call, this.#names, outer);
    if (!outer) {
      this.goesOn(`called "${call.name}"`);
      this.shared.kit?.called();
      return this.driver.add(call, interest);
    }
    const inner = this.attempt.over ? never() : (call as Work).runInside(outer);
    return (this.live?.unblock(outer, inner, call as Work) ?? inner) as CallPromise<Value>;
  }

  /**
   * For what a handler awaits outside its journal. Until it is done the handler gets no outcome
   * and its task is not parked, so how long it takes cannot change what the handler sees.
   */
  hold<Value>(work: Promise<Value>): Promise<Value> {
    const step = enclosingStep(this);
    if (step) return this.live?.unblock(step, work) ?? work;
    this.#driver?.holding();
    this.#holds ??= new Set();
    const held = work.finally(() => {
      this.#holds?.delete(held);
      this.#driver?.react();
    });
    this.#holds.add(held);
    return held;
  }

  /**
   * For a write under the lease that the handler need not await, and that never rejects. Whatever
   * the handler does next is stored after it, so a replay cannot pass over a write that was lost.
   */
  holdWrite(what: string, write: Promise<unknown>): void {
    const step = enclosingStep(this);
    if (step) {
      step.writes ??= new Set();
      step.writes.add(write);
      void write.then(() => step.writes?.delete(write));
      return;
    }
    this.goesOn(what);
    void this.hold(write);
  }

  /** Fails the task at once. A `catch` must not take a mistake in the code for a failed step. */
  refuse(message: string): never {
    const error = new NonRetryableError(message);
    const stop = ({ unreached: expected }: Journal): void =>
      expected
        ? this.diverged({ expected, instead: { how: "threw", thrown: error } })
        : this.attempt.fail(error);
    if (this.#handler === "running") this.#handler = "refused";
    void this.hold(this.driver.load().then(stop));
    throw error;
  }

  /** What a `ctx` function returns when it has thrown. */
  rejected(error: unknown): Promise<never> {
    if (!this.attempt.over && this.#handler !== "refused") return Promise.reject(error);
    const step = enclosingStep(this);
    if (step) return this.live?.unblock(step, never()) ?? never();
    // The handler stops here, so an undo must not wait for it.
    if (this.#handler === "running") this.#handler = "refused";
    return never();
  }

  checkOptions<Value>(schema: z.ZodType<Value>, options: unknown, what: string): Value {
    const parsed = schema.safeParse(options);
    if (parsed.success) return parsed.data;
    return this.refuse(`Invalid options for the ${what}: ${describeIssues(parsed.error)}`);
  }

  /** Text that fits a status message. */
  fit(text: string): string {
    return fitText(text, this.host.settings.maxStatusMessage);
  }

  stepFailed(step: string, err: unknown): void {
    if (this.attempt.over) return;
    this.warn({ step, err }, "a step failed");
    if (retryAfterOf(err) === undefined) this.log.failed(err, step);
  }

  warn(fields: object, line: string): void {
    const { id: taskId, tool, attempt } = this.attempt.task;
    this.host.log.warn({ taskId, tool, attempt, ...fields }, line);
  }

  /** Whether a wait began and ended within this run, so that no replay has covered it yet. */
  #mustReplay(settled: Entry[]): boolean {
    const { journal } = this.driver;
    if (!this.shared.kit || journal.working || this.#handler !== "running") return false;
    return settled.some((entry) => !journal.past.knows(entry));
  }
}
