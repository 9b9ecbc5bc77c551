import type { z } from "zod";
import { describeIssues, LedgerError, NonRetryableError, retryAfterOf } from "../errors.js";
import { RunLog } from "../logs/run-log.js";
import type { Attempt, Host } from "../queue/attempt.js";
import { failed, type Outcome, retryAfter } from "../queue/outcome.js";
import { readLargeArguments } from "../queue/store.js";
import { encodePayload } from "../task/payload.js";
import { errorTextOf } from "../task/result.js";
import { fitText, identifier } from "../text.js";
import { checkResult, HANDED_OFF, parseArguments, type QueuedTool } from "../tools/tool.js";
import { type Call, type CallPromise, never } from "./call.js";
import { Context } from "./context.js";
import { keepDefaults } from "./defaults.js";
import { Journal } from "./journal.js";
import { enclosingStep, runNested, Step } from "./step.js";

/** One run of a handler, from its first line. If it is kept while it waits, it spans leases. */
export class Run {
  #controller: AbortController | undefined;
  #journal: Journal | undefined;
  #log: RunLog | undefined;
  #names: Set<string> | undefined;
  #holds: Set<Promise<unknown>> | undefined;
  #parked = false;
  /** The handler has gone on while its task was parked, so this run cannot be resumed. */
  strayed = false;

  constructor(
    readonly host: Host,
    readonly tool: QueuedTool,
    public attempt: Attempt,
  ) {}

  // Most handlers use none of these three.
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get journal(): Journal {
    this.#journal ??= new Journal(this);
    return this.#journal;
  }

  get log(): RunLog {
    this.#log ??= new RunLog(this);
    return this.#log;
  }

  get lastSeq(): number {
    return this.#journal?.lastSeq ?? -1;
  }

  get held(): boolean {
    return Boolean(this.#holds?.size);
  }

  async start(): Promise<void> {
    const { tool, host, attempt } = this;
    let returned: unknown;
    let ending: { thrown: unknown } | undefined;
    let validated = false;
    try {
      const given =
        attempt.task.arguments ??
        (await attempt.persist(
          async () => (await readLargeArguments(host.db, attempt.task)) ?? null,
        ));
      const args = await parseArguments(tool, given);
      validated = true;
      const keeping = keepDefaults(this, given, args);
      if (keeping) await keeping;
      returned = await tool.run(args, new Context(this));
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

  resume(attempt: Attempt): void {
    this.attempt = attempt;
    this.#parked = false;
    this.journal.resume();
  }

  /** `late` names a call that came while the task was being parked. */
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

  /** Returns the way to stop listening. */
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
    if (outer && !(call instanceof Step)) {
      throw new NonRetryableError(
        `"${name}" waits inside the step "${outer.name}". A step cannot be parked: wait outside it.`,
      );
    }
    if (this.#parked) this.#stray(`"${name}" was started`);
    if (!outer) this.host.called?.(this.attempt, name);
    if (!outer) return this.journal.add(call);
    return (this.attempt.over ? never() : runNested(call as Step, outer)) as CallPromise<Value>;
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

  /** Undefined when nothing has been logged. */
  flushLog(): Promise<void> | undefined {
    return this.#log?.flush();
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
