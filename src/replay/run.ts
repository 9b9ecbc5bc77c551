import type { z } from "zod";
import { describeIssues, LedgerError, NonRetryableError, retryAfterOf } from "../errors.js";
import { RunLog } from "../logs/run-log.js";
import type { LogWriter } from "../logs/store.js";
import { type Attempt, type Execution, type Host, never } from "../queue/attempt.js";
import { failed, type Outcome, retryAfter } from "../queue/outcome.js";
import { isFirstRun } from "../queue/store.js";
import { encodePayload } from "../task/payload.js";
import { readLargeArguments } from "../task/read.js";
import { errorTextOf } from "../task/result.js";
import { fitText, identifier } from "../text.js";
import { checkResult, HANDED_OFF, parseArguments, type QueuedTool } from "../tools/tool.js";
import { inSpan } from "../traces.js";
import { type Call, type CallPromise, isWork, type Work } from "./call.js";
import { Journal, type JournalOwner } from "./journal.js";
import { enclosingStep, Positions } from "./position.js";
import {
  checkWaits,
  type Entry,
  type JournalWriter,
  loadJournal,
  type RetryPolicy,
  type WaitReply,
  type WaitRequest,
  type Write,
} from "./store.js";

/** What all the runs of one worker share. */
export interface Shared {
  readonly writeJournal: JournalWriter;
  readonly writeLogs: LogWriter;
  readonly defaultRetry: RetryPolicy;
  /** Calls the handler. `given` are its arguments before they were parsed. */
  invoke(run: Run, args: unknown, given: unknown): unknown;
  /** The run's task has parked, and its handler is still in memory. */
  keep(run: Run): void;
  /** For the test kit: the handler has called a step or a wait. */
  called?(attempt: Attempt, name: string): void;
  /** For the test kit: whether the handler must start again before it gets these outcomes. */
  mustReplay?(attempt: Attempt, settled: Entry[]): boolean;
}

/** One run of a handler, from its first line. If it is kept while it waits, it spans leases. */
export class Run implements Execution, JournalOwner {
  #controller: AbortController | undefined;
  #journal: Journal | undefined;
  #log: RunLog | undefined;
  #names: Set<string> | undefined;
  #holds: Set<Promise<unknown>> | undefined;
  #parked = false;
  /** The handler has gone on while its task was parked, so this run cannot be resumed. */
  strayed = false;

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
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get journal(): Journal {
    this.#journal ??= new Journal(this);
    return this.#journal;
  }

  get log(): RunLog {
    this.#log ??= new RunLog(this, new Positions(this), this.shared.writeLogs);
    return this.#log;
  }

  get lastSeq(): number {
    return this.#journal?.lastSeq ?? -1;
  }

  get held(): boolean {
    return Boolean(this.#holds?.size);
  }

  execute(attempt: Attempt): void {
    if (attempt === this.attempt) return void inSpan(attempt.span, () => this.#start());
    this.attempt = attempt;
    this.#parked = false;
    this.journal.resume();
  }

  async #start(): Promise<void> {
    const { tool, host, attempt } = this;
    let returned: unknown;
    let ending: { thrown: unknown } | undefined;
    let validated = false;
    try {
      const { id, arguments: inline, extra } = attempt.task;
      const given =
        inline ??
        (await attempt.persist(() => readLargeArguments(host.db, id, extra?.argumentBytes)));
      const args = await parseArguments(tool, given);
      validated = true;
      returned = await this.shared.invoke(this, args, given);
    } catch (thrown) {
      ending = { thrown };
    }
    if (this.#parked) return this.#stray("the handler ended");

    if (this.#holds) await Promise.allSettled(this.#holds);
    // An error result ends the task as a throw does, and a resume must run its cause again.
    const failure =
      ending ?? (Object(returned).isError === true ? { thrown: returned } : undefined);
    const final = this.#journal && (await this.#journal.close(failure));
    if (this.#parked) return this.#stray("the handler ended");
    if (!ending) return this.attempt.end(await this.#outcomeOf(returned));
    const { thrown } = ending;
    const afterMs = retryAfterOf(thrown);
    if (afterMs !== undefined) return this.attempt.end(retryAfter(thrown, afterMs, host.settings));
    const badArguments = !validated && thrown instanceof LedgerError;
    this.attempt.end(failed(thrown, host.settings, { badArguments, final }));
  }

  ended(outcome: Outcome): Promise<void> | undefined {
    if (outcome.kind === "parked") this.shared.keep(this);
    if (outcome.kind === "failed") this.log.failed(outcome.thrown, null);
    return this.#log?.flush();
  }

  async load(): Promise<Entry[]> {
    const { attempt, host } = this;
    return isFirstRun(attempt.task) ? [] : attempt.persist(() => loadJournal(host.db, attempt.id));
  }

  write(writes: Write[]): Promise<unknown> {
    const { attempt } = this;
    return attempt.persist(() => this.shared.writeJournal({ lease: attempt, writes }));
  }

  async checkWaits(request: WaitRequest): Promise<WaitReply> {
    const { attempt } = this;
    const { db, progress } = this.host;
    // The log is stored too, because the next run skips the lines that it finds stored.
    if (request.park) await Promise.all([progress.flush(attempt), this.#log?.flush()]);
    attempt.parking = request.park;
    const reply = await attempt.persist(() => checkWaits(db, attempt, request));
    attempt.parking = false;
    if (reply.parked || request.opened.length + request.withdrawn.length > 0) {
      const rootId = attempt.task.extra?.rootId;
      db.hints.send("changed", rootId ? [attempt.id, rootId] : [attempt.id]);
    }
    return reply;
  }

  mustReplay(settled: Entry[]): boolean {
    return this.shared.mustReplay?.(this.attempt, settled) ?? false;
  }

  parked(late: string | undefined): void {
    this.#parked = true;
    if (late !== undefined) this.#stray(`"${late}" was started`);
    this.attempt.end({ kind: "parked" });
  }

  abort(reason: Error): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
    this.#journal?.abort(reason);
  }

  /** Returns a function that stops listening. */
  onAbort(listener: (reason: Error) => void): () => void {
    const { signal } = this;
    const tell = (): void => listener(signal.reason);
    signal.addEventListener("abort", tell);
    return () => signal.removeEventListener("abort", tell);
  }

  /** Enters a step or a wait in the journal. */
  call<Value>(call: Call): CallPromise<Value> {
    const { name } = call;
    const outer = enclosingStep(this);
    this.#useName(name);
    if (outer && !outer.nests) {
      throw new NonRetryableError(
        `"${name}" is called inside the transaction "${outer.name}". A transaction cannot wait or hold steps: call it outside.`,
      );
    }
    if (outer && !isWork(call)) {
      throw new NonRetryableError(
        `"${name}" waits inside the step "${outer.name}". A step cannot be parked: wait outside it.`,
      );
    }
    if (this.#parked) this.#stray(`"${name}" was started`);
    if (!outer) this.shared.called?.(this.attempt, name);
    if (!outer) return this.journal.add(call);
    return (this.attempt.over ? never() : (call as Work).runInside(outer)) as CallPromise<Value>;
  }

  /**
   * For what a handler awaits outside its journal. Until it is done the handler gets no outcome
   * and its task is not parked, so how long it takes cannot change what the handler sees.
   */
  hold<Value>(work: Promise<Value>): Promise<Value> {
    if (enclosingStep(this)) return work;
    this.#holds ??= new Set();
    const held = work.finally(() => {
      this.#holds?.delete(held);
      this.#journal?.poke();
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
    if (this.#parked || this.attempt.parking) this.#stray(`${what} was called`);
    void this.hold(write);
  }

  /** Fails the task at once. A `catch` must not take a mistake in the code for a failed step. */
  refuse(message: string): never {
    const error = new NonRetryableError(message);
    this.attempt.fail(error);
    throw error;
  }

  /** What a `ctx` function returns when it has thrown. */
  rejected(error: unknown): Promise<never> {
    return this.attempt.over ? never() : Promise.reject(error);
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

  async #outcomeOf(returned: unknown): Promise<Outcome> {
    if (returned === HANDED_OFF) return { kind: "handed back", until: "outside" };
    const { settings } = this.host;
    try {
      const result = await checkResult(this.tool, returned);
      return {
        kind: "completed",
        resultJson: encodePayload(result, "The result", settings.maxResultSize) as string,
        toolError: result.isError ? this.fit(errorTextOf(result)) : null,
      };
    } catch (error) {
      return failed(error, settings);
    }
  }

  #stray(what: string): void {
    if (this.strayed) return;
    this.strayed = true;
    this.warn(
      {},
      `${what} after its task had parked, so nothing comes of that until the task wakes. The handler awaited something outside a step while a wait was open: put that in a step.`,
    );
  }

  #useName(name: string): void {
    const checked = identifier.safeParse(name);
    if (!checked.success) {
      throw new NonRetryableError(
        `Invalid name for a step or wait: ${describeIssues(checked.error)}`,
      );
    }
    this.#names ??= new Set();
    if (this.#names.has(name) && !enclosingStep(this)?.repeats) {
      throw new NonRetryableError(
        `The name "${name}" is used twice in one run. Give each step and wait its own, such as "${name}-2".`,
      );
    }
    this.#names.add(name);
  }
}
