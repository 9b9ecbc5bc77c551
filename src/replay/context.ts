import { setImmediate as nextTurn } from "node:timers/promises";
import { asTask } from "../events/running-task.js";
import type { TaskContext } from "../tools/context.js";
import { attach } from "./attach.js";
import { CallbackUrls } from "./callback.js";
import { call, map, start } from "./children.js";
import { keepDefaults } from "./defaults.js";
import { Output } from "./emit.js";
import { Receives, receive } from "./message.js";
import { patched } from "./patch.js";
import { elicit } from "./question.js";
import { race } from "./race.js";
import type { Run } from "./run.js";
import { Step } from "./step.js";
import { transactionWithUndo } from "./undo/transaction.js";
import { sleep, waitFor } from "./waits.js";

// A loop that awaits only ctx.progress must still let timers renew its lease.
const YIELD_EVERY_MS = 5;

export function contextOf(run: Run): TaskContext {
  return new Context(run);
}

/** The key under which a `ctx` has its run. */
export const RUN = Symbol("run");

export function runOf(ctx: unknown): Run | undefined {
  return Object(ctx)[RUN];
}

/** `given` are the arguments before they were parsed. */
export function callHandler(
  run: Run,
  args: unknown,
  given: unknown,
  ctx = contextOf(run),
): unknown {
  const invoke = (): unknown => asTask(ctx.taskId, () => run.tool.run(args, ctx));
  return keepDefaults(run, given, args)?.then(invoke) ?? invoke();
}

/** A handler's `ctx`. Its functions are fields, so that a handler can destructure them. */
class Context implements TaskContext {
  readonly #run: Run;
  #yieldedAt: number;
  #callbackUrls: CallbackUrls | undefined;
  #output: Output | undefined;
  #patches: Map<string, Promise<boolean>> | undefined;
  #receives: Receives | undefined;
  readonly taskId: string;
  readonly attempt: number;
  readonly auth: TaskContext["auth"];
  readonly scheduledAt: Date | undefined;

  constructor(run: Run) {
    const { id, attempt, owner, scopes, extra } = run.attempt.task;
    this.#run = run;
    this.#yieldedAt = run.attempt.startedAt;
    this.taskId = id;
    this.attempt = attempt;
    this.auth = { owner, scopes };
    this.scheduledAt = extra?.scheduledAt === undefined ? undefined : new Date(extra.scheduledAt);
  }

  get [RUN](): Run {
    return this.#run;
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  get log(): TaskContext["log"] {
    return this.#run.logger;
  }

  progress: TaskContext["progress"] = async (report) => {
    const run = this.#run;
    run.report(report);
    if (performance.now() - this.#yieldedAt < YIELD_EVERY_MS) return;
    await run.hold(nextTurn());
    this.#yieldedAt = performance.now();
  };

  step: TaskContext["step"] = (name, work, options) =>
    this.#do((run) => run.call(new Step(run, name, work, options)));
  transaction: TaskContext["transaction"] = (name, work, options) =>
    this.#do((run) => run.call(transactionWithUndo(run, name, work, options)));
  sleep: TaskContext["sleep"] = (name, ms) => this.#do((run) => sleep(run, name, ms));
  waitFor: TaskContext["waitFor"] = (name, options) =>
    this.#do((run) => waitFor(run, name, options));
  callbackUrl: TaskContext["callbackUrl"] = (name) =>
    this.#do((run) => {
      this.#callbackUrls ??= new CallbackUrls(run);
      return this.#callbackUrls.get(name);
    });
  elicit: TaskContext["elicit"] = (name, request) => this.#do((run) => elicit(run, name, request));
  receive: TaskContext["receive"] = (name, options) =>
    this.#do((run) => {
      this.#receives ??= new Receives(run);
      return receive(run, name, this.#receives, options);
    });
  race: TaskContext["race"] = (entries) => this.#do((run) => race(run, entries));
  patched: TaskContext["patched"] = (name) =>
    this.#do((run) => {
      this.#patches ??= new Map();
      return patched(run, name, this.#patches);
    });
  call: TaskContext["call"] = (name, tool, ...[args, options]) =>
    this.#do((run) => call(run, name, tool, args, options));
  start: TaskContext["start"] = (name, tool, ...[args, ...more]) =>
    this.#do((run) => start(run, name, tool, args, ...more));
  map: TaskContext["map"] = (name, tool, items, options) =>
    this.#do((run) => map(run, name, tool, items, options));
  attach: TaskContext["attach"] = (name, content, options) =>
    this.#do((run) => attach(run, name, content, options));
  emit: TaskContext["emit"] = (text) =>
    this.#do((run) => {
      this.#output ??= new Output(run);
      return this.#output.emit(text);
    });

  /** Not an async function, which would hide the journal's promise inside one of its own. */
  #do(begin: (run: Run) => Promise<unknown>): Promise<never> {
    try {
      return begin(this.#run) as Promise<never>;
    } catch (error) {
      return this.#run.rejected(error);
    }
  }
}
