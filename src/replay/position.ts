// Where in its handler a call is made: inside a step's function, or after some outcome.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Position } from "../logs/run-log.js";
import type { RunningStep } from "../queue/attempt.js";
import type { Write } from "./entry.js";

/** A step whose function is running. */
export interface EnclosingStep {
  /** The run that it belongs to. */
  readonly owner: object;
  readonly name: string;
  /** The step that the handler itself called, if this one is inside another. */
  readonly inside: string | undefined;
  /** Whether its function may start steps of its own. */
  readonly nests: boolean;
  readonly isUndoable: boolean;
  /** Its function has read a signal: its own, or the handler's. */
  tookSignal: boolean;
  /** Its function has found that another try would not help. */
  isLastTry: boolean;
  /** What its function has used of a model. It is stored with the value. */
  tokens: Write["tokens"];
  /** The steps inside it that are running. */
  inner: Set<RunningStep & { readonly heedsAbort: boolean }> | undefined;
  /** Its function has run before in this run, so the names of the steps inside it are taken. */
  repeats: boolean;
  /** While its function runs, the failures of steps inside it that no other step has followed. */
  failures: Write[] | undefined;
  /** The writes that its function began with `Run.holdWrite`, and that are under way. */
  writes: Set<Promise<unknown>> | undefined;
}

const enclosing = new AsyncLocalStorage<
  { step: EnclosingStep; controllerOf(): AbortController } | undefined
>();

export function insideStep<Value>(
  step: EnclosingStep,
  controllerOf: () => AbortController,
  work: () => Value,
): Value {
  return enclosing.run({ step, controllerOf }, work);
}

/** The step of this run whose function is calling, if any is. */
export function enclosingStep(run: object): EnclosingStep | undefined {
  const step = enclosing.getStore()?.step;
  return step?.owner === run ? step : undefined;
}

/** The signal of the try that is calling, which may be an earlier one that has timed out. */
export function enclosingSignal(): AbortSignal | undefined {
  return enclosing.getStore()?.controllerOf().signal;
}

export function outsideStep<Value>(work: () => Value): Value {
  return enclosing.run(undefined, work);
}

/** Each kind of call has its own count, so that adding a log line does not renumber the emits. */
export class Positions {
  #last = { seq: -1, count: 0 };

  constructor(private readonly run: { readonly lastSeq: number }) {}

  next(): Position {
    const step = enclosingStep(this.run);
    if (step) return { step: step.name };
    const seq = this.run.lastSeq;
    this.#last = { seq, count: seq === this.#last.seq ? this.#last.count + 1 : 1 };
    return this.#last;
  }
}
