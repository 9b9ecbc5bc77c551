import { AsyncResource } from "node:async_hooks";
import { createHash } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Span } from "@opentelemetry/api";
import { hideSecrets, isNonRetryable, messageOf, retryAfterOf } from "../errors.js";
import { startStepSpan } from "../queue/traces.js";
import { encodePayload } from "../task/payload.js";
import type { StepContext, StepOptions } from "../tools/context.js";
import { inSpan, markThrown } from "../traces.js";
import type { Finished, Undo, Work } from "./call.js";
import { readStepValue, withoutTokens } from "./callback-tokens.js";
import { decode, type Entry, type Write } from "./entry.js";
import { failureOfStep, runInside } from "./inner-step.js";
import { MisuseError } from "./names.js";
import { type EnclosingStep, enclosingSignal, insideStep } from "./position.js";
import type { Run } from "./run.js";
import { stepOptions, undoOf } from "./step-options.js";

type StepFunction = (context: StepContext) => unknown;

export class Step implements Work, EnclosingStep {
  readonly kind = "step";
  readonly final: boolean;
  readonly nests: boolean = true;
  undo: Undo | undefined;
  inside: string | undefined;
  /** It or a step around it has an undo. */
  isUndoable = false;
  /** Its function's latest try, which may outlast a time-out or an abort. */
  working: Promise<Finished> | undefined;
  startedAt = 0;
  repeats = false;
  tookSignal = false;
  isLastTry = false;
  tokens: Write["tokens"];
  inner: EnclosingStep["inner"];
  failures: Write[] | undefined;
  writes: Set<Promise<unknown>> | undefined;
  readonly #options: StepOptions;
  // The journal starts the function later, and the caller's AsyncLocalStorage must still hold.
  readonly #scope = new AsyncResource("taskledger.step");
  #abort: ((reason: Error) => void) | undefined;

  constructor(
    readonly owner: Run,
    readonly name: string,
    private readonly work: StepFunction,
    options: StepOptions | undefined,
  ) {
    if (typeof work !== "function") owner.refuse(`The step "${name}" needs a function to run.`);
    const checked = options ? owner.checkOptions(stepOptions, options, `step "${name}"`) : {};
    this.#options = checked;
    this.final = checked.retry !== undefined;
    this.undo = undoOf(checked);
    this.isUndoable = this.undo !== undefined;
  }

  get heedsAbort(): boolean {
    return this.tookSignal || [...(this.inner ?? [])].some((step) => step.heedsAbort);
  }

  run(tries: number): Promise<Finished> {
    return this.#try().catch((error) => this.#failed(error, tries));
  }

  async #try(): Promise<Finished> {
    const { timeoutMs } = this.#options;
    this.startedAt = performance.now();
    this.failures = [];
    this.repeats ||= this.#abort !== undefined;
    let controller: AbortController | undefined;
    let liftLimit: (() => void) | undefined;
    let span: Span | undefined;
    const controllerOf = (): AbortController => {
      controller ??= new AbortController();
      return controller;
    };
    const takeSignal = (): AbortSignal => {
      this.tookSignal = true;
      return controllerOf().signal;
    };
    const { owner, name } = this;
    const context: StepContext = {
      get idempotencyKey() {
        return keyOf(owner, name);
      },
      get signal() {
        return takeSignal();
      },
    };

    try {
      return await new Promise<Finished>((resolve, reject) => {
        this.#abort = (reason) => controllerOf().abort(reason);
        if (timeoutMs) {
          liftLimit = owner.host.timeLimit(timeoutMs, () => {
            const message = `The step "${name}" timed out after ${timeoutMs} ms`;
            const error = Object.assign(new Error(message), { name: "TimeoutError" });
            this.abort(error);
            // A transaction ends by itself on an abort, and knows whether it has committed.
            if (this.nests) reject(error);
          });
        }
        this.working = this.#scope.runInAsyncScope(() => {
          span = startStepSpan(owner.attempt.span, owner.attempt.id, name);
          return inSpan(span, () => insideStep(this, controllerOf, () => this.perform(context)));
        });
        this.working.then(resolve, reject);
        owner.live?.watch(this);
      });
    } catch (error) {
      // A step that was aborted, such as the loser of a race, has not failed.
      if (controller?.signal.reason?.name !== "AbortError") {
        owner.stepFailed(name, error);
        if (span) markThrown(span, error);
      }
      throw error;
    } finally {
      this.failures = undefined;
      liftLimit?.();
      span?.end();
      if (this.writes) await Promise.all(this.writes);
    }
  }

  async runInside(outer: EnclosingStep): Promise<unknown> {
    const { owner, name } = this;
    if (this.final) {
      throw new MisuseError(
        `The step "${name}" has its own retry inside the step "${outer.name}". A step cannot be parked: give the retry to the outer one.`,
      );
    }
    this.repeats = outer.repeats;
    this.isUndoable = outer.isUndoable;
    this.inside = outer.inside ?? outer.name;
    const signal = enclosingSignal() as AbortSignal;
    // Any number of inner steps may listen to it.
    setMaxListeners(0, signal);
    return runInside(
      owner,
      outer,
      name,
      async () => {
        signal.throwIfAborted();
        const abort = (): void => this.abort(signal.reason);
        signal.addEventListener("abort", abort);
        const unlisten = owner.onAbort((reason) => this.abort(reason));
        outer.inner = (outer.inner ?? new Set()).add(this);
        return this.#try().finally(() => {
          outer.inner?.delete(this);
          signal.removeEventListener("abort", abort);
          unlisten();
        });
      },
      signal,
    );
  }

  read(entry: Entry): unknown {
    return readStepValue(this.owner, entry);
  }

  abort(reason: Error): void {
    this.#abort?.(reason);
  }

  protected async perform(context: StepContext): Promise<Finished> {
    return this.entryOf(await this.work(context));
  }

  protected entryOf(returned: unknown): Finished {
    const { name } = this;
    const { maxResultSize } = this.owner.host.settings;
    const json = encodePayload(returned, `The value of step "${name}"`, maxResultSize);
    const value = json === undefined ? null : withoutTokens(this.owner, json);
    const startedAt = performance.now() - this.startedAt < 1 ? undefined : this.startedAt;
    return { kind: "step", name, state: "done", seq: null, value, tokens: this.tokens, startedAt };
  }

  async #failed(error: unknown, earlier: number): Promise<Finished> {
    const afterMs = retryAfterOf(error);
    const tries = afterMs === undefined ? earlier + 1 : earlier;
    const entry = await failureOfStep(this.name, error, tries);
    entry.startedAt = this.startedAt;
    const { retry } = this.#options;
    const { defaultRetry } = this.owner.shared;
    const maxAttempts = retry ? (retry.maxAttempts ?? defaultRetry.maxAttempts) : 1;
    const isLast =
      tries >= maxAttempts || this.isLastTry || isNonRetryable(error) || entry.nextCalls;
    if (afterMs === undefined && isLast) return entry;

    const message = `The step "${this.name}" will be tried again: ${hideSecrets(messageOf(error))}`;
    const backoffMs = retry?.backoffMs ?? defaultRetry.backoffMs;
    const failure = { message: this.owner.fit(message), afterMs, backoffMs };
    return { ...entry, state: "waiting", failure };
  }
}

/** In the form of a UUID, which some APIs demand. */
export function keyOf({ attempt: { task }, driver }: Run, name: string): string {
  // A step that must be done again needs a new key, or the other system would repeat its old reply.
  const repeat = driver.journal.past.find({ kind: "repeat", name });
  return createHash("sha256")
    .update(`${repeat ? decode(repeat) : (task.extra?.originId ?? task.id)} ${name}`)
    .digest("hex")
    .replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5");
}
