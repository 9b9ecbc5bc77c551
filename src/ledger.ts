import { setMaxListeners } from "node:events";
import type { Hono } from "hono";
import { z } from "zod";
import type { VerifyToken } from "./auth/auth.js";
import type { Transaction } from "./db/host-transaction.js";
import { outsideTransaction } from "./db/outside-transaction.js";
import { LedgerError, parseInput, taskNotFound } from "./errors.js";
import { runningTask } from "./events/running-task.js";
import { withPlainNumbers } from "./exact-json.js";
import { loadTools, type ToolSource } from "./loader/load.js";
import { createLog } from "./log.js";
import { Messages } from "./messages/messages.js";
import { type ListName, type ListPage, readListPage } from "./operator/lists.js";
import { Operator } from "./operator/operator.js";
import {
  type listOptions,
  readHistory,
  type TaskDetail,
  type TaskEvent,
  type TaskList,
} from "./operator/overview.js";
import { type PauseTarget, setPaused } from "./operator/pauses.js";
import { answerAs } from "./questions/approvals.js";
import { openRuntime } from "./runtime.js";
import { type ScheduleDefinition, toSchedule } from "./schedules/define.js";
import {
  listSchedules,
  runSchedule,
  type SchedulePage,
  saveSchedules,
  type scheduleFilter,
  unschedule,
} from "./schedules/store.js";
import { parseSettings, type SettingsInput } from "./settings.js";
import type { Answer } from "./task/question.js";
import { startOf } from "./task/read.js";
import type { ToolResult } from "./task/result.js";
import { createSubmitter, submitIn } from "./task/submit.js";
import { type Caller, isFinal, type Task } from "./task/task.js";
import { identifier, scope } from "./text.js";
import { type Given, nameOfTool, type ResultOf, type ToolReference } from "./tools/reference.js";
import { isDefinition, toTool } from "./tools/to-tool.js";
import { parseArguments, type Tool } from "./tools/tool.js";
import { normalize } from "./tools/unique.js";
import { activeTraceparent } from "./traces.js";

/** The settings have the names of docs/settings.md, in camelCase. The environment is not read. */
export interface LedgerOptions extends Omit<SettingsInput, "port"> {
  /** Definitions of tools, schedules and hooks, or the path of a tools folder. */
  tools?: ToolSource;
  verifyToken?: VerifyToken;
}

/** An id that remembers, in its type alone, what its task's result is. */
export type TaskId<Result = ToolResult> = string & { readonly "~result"?: Result };

/** A final task. An error result need not have the structured content of the tool's `output`. */
export type FinalTask<Result = ToolResult> = Task<
  Result extends { structuredContent: infer Content }
    ? Omit<Result, "structuredContent"> & { structuredContent?: Content }
    : Result
>;

export type TaskFilter = z.input<typeof listOptions>;
export type ScheduleFilter = z.input<typeof scheduleFilter>;

export interface WaitOptions {
  signal?: AbortSignal;
}

export interface SubmitOptions {
  /** The default is `local`. */
  owner?: string;
  scopes?: string[];
  idempotencyKey?: string;
  runAt?: Date;
  priority?: number;
  ttlMs?: number;
  /** An open transaction on the same database. The task exists only if that commits. */
  transaction?: Transaction;
}

export interface SignalOptions {
  /** An open transaction on the same database. The signal is sent only if that commits. */
  transaction?: Transaction;
}

/**
 * These operations reach every owner's tasks. One that changes a task throws when there is no such
 * task, and returns false when it comes too late.
 */
export interface Ledger {
  /** Serves `/mcp` and the other routes. */
  app: Hono;
  startWorker(
    options?: Pick<SettingsInput, "concurrency" | "lease" | "shutdownGrace">,
  ): Promise<{ stop(): Promise<void> }>;
  /** Returns the task's id. With a definition, the arguments and the result have its types. */
  submit<Tool extends ToolReference>(
    tool: Tool,
    ...rest: Given<Tool, [options?: SubmitOptions]>
  ): Promise<TaskId<ResultOf<Tool>>>;
  /** Undefined for an unknown or expired task. */
  get(id: string): Promise<Task | undefined>;
  /** Resolves when the task is final. */
  wait<Result = ToolResult>(id: TaskId<Result>, options?: WaitOptions): Promise<FinalTask<Result>>;
  /** For an id that was stored, and so has lost its type. It refuses a task of another tool. */
  wait<Tool extends Exclude<ToolReference, string>>(
    tool: Tool,
    id: string,
    options?: WaitOptions,
  ): Promise<FinalTask<ResultOf<Tool>>>;
  list(filter?: TaskFilter): Promise<TaskList>;
  history(id: string): Promise<TaskEvent[]>;
  /** The task as the API gives it. With `limit`, each of its lists has only its latest entries. */
  show(id: string, options?: { limit?: number }): Promise<TaskDetail>;
  /** A page of one of those lists, oldest first. */
  page<Name extends ListName>(
    id: string,
    list: Name,
    options?: { limit?: number; cursor?: string },
  ): Promise<ListPage<Name>>;
  cancel(id: string): Promise<boolean>;
  complete(id: string, result: ToolResult | string | number): Promise<boolean>;
  fail(id: string, message: string): Promise<boolean>;
  signal(id: string, name: string, value?: unknown, options?: SignalOptions): Promise<boolean>;
  /**
   * Signals every task that waits for this key, now or within seven days. Returns false if the key
   * has a value already.
   */
  signalKey(key: string, value?: unknown, options?: SignalOptions): Promise<boolean>;
  /** Puts a JSON value in the task's inbox. It throws the cause if the message is refused. */
  send(id: string, value: unknown, options?: { idempotencyKey?: string }): Promise<void>;
  /** Answers any question, one for approvers too. `by` names the person, who cannot approve a task that they started. */
  answer(id: string, name: string, answer: Answer, options?: { by?: string }): Promise<boolean>;
  /**
   * Starts a new task like a finished one, and returns its id. With `resume`, it keeps the stored
   * steps, answers and finished children, and resuming twice returns the same task. With `from`, it
   * keeps only what was stored before the step or wait of that name.
   */
  retry(id: string, options?: { resume?: boolean; from?: string }): Promise<string>;
  /**
   * Lets a diverged task go on in the present code, or gives up an undo that has failed. Returns
   * false for any other task.
   */
  proceed(id: string): Promise<boolean>;
  /**
   * Pauses the tool of this name, or else the schedule. `schedule` ignores a tool of the same
   * name. Returns false when it was paused already.
   */
  pause(name: string, options?: { schedule?: boolean }): Promise<boolean>;
  unpause(name: string, options?: { schedule?: boolean }): Promise<boolean>;
  /** Creates a schedule, or replaces the one of that name. */
  schedule<Tool extends ToolReference>(definition: ScheduleDefinition<Tool>): Promise<void>;
  /** Returns false when there is no such schedule. */
  unschedule(name: string): Promise<boolean>;
  schedules(filter?: ScheduleFilter): Promise<SchedulePage>;
  /** Starts a schedule's task now, and returns its id. */
  runSchedule(name: string): Promise<string>;
  /** Ends open streams, drains the workers and closes the connections. */
  close(): Promise<void>;
}

const ACTOR = "library";

const submitOptions = z.strictObject({
  owner: identifier.default("local"),
  scopes: z.array(scope).default([]),
  idempotencyKey: identifier.optional(),
  runAt: z.date().optional(),
  priority: z.int32().optional(),
  ttlMs: z.number().optional(),
});

// A signal that ignored a misspelt or misplaced transaction would outlive its rollback.
const signalOptions = z.strictObject({ transaction: z.custom<Transaction>().optional() });

function transactionOf(options: SignalOptions = {}): Transaction | undefined {
  return parseInput(signalOptions, options, "options").transaction;
}

const sendOptions = submitOptions.pick({ idempotencyKey: true });

const converted = new WeakMap<object, Tool>();

function servedElsewhere(given: unknown): Tool | undefined {
  if (!isDefinition(given)) return undefined;
  if (!converted.has(given)) converted.set(given, toTool(given));
  return converted.get(given);
}

export async function openLedger(options: LedgerOptions = {}): Promise<Ledger> {
  const { tools: source = [], verifyToken, ...given } = options;
  const settings = parseSettings(given);
  const log = createLog(settings.logLevel ?? "warn");
  // Before the tools: once their hooks are installed, every import is slower.
  await import("./http/app.js");
  const tools = await loadTools(source, log);
  const runtime = await openRuntime(settings, tools, log, { verifyToken });
  const { db, tasks } = runtime;
  runtime.events.start(settings);
  const operator = new Operator(db, settings, ACTOR);
  const messages = new Messages(db, runtime.tools);
  const submit = createSubmitter(db);
  const closed = new AbortController();
  setMaxListeners(0, closed.signal);

  async function get(id: string): Promise<Task | undefined> {
    const caller = await callerOf(id);
    return caller && tasks.find(id, caller, true);
  }

  /** The host reads a task as its owner. An external tool is polled only with the scopes it requires. */
  async function callerOf(id: string): Promise<Caller | undefined> {
    const start = await startOf(db, id);
    if (!start) return undefined;
    const required = runtime.tools.get(start.tool)?.requiredScopes ?? [];
    return { owner: start.owner, scopes: [...new Set([...start.scopes, ...required])] };
  }

  async function wait(id: string, { signal }: WaitOptions = {}, tool?: string): Promise<Task> {
    const caller = await callerOf(id);
    if (!caller) throw taskNotFound();
    const found = await tasks.get(id, caller, true);
    if (tool !== undefined && found.tool !== tool)
      throw new LedgerError("invalid", `The task ${id} is of ${found.tool}, and not of ${tool}`);
    const stop = signal ? AbortSignal.any([signal, closed.signal]) : closed.signal;
    const task = await tasks.wait(found, caller, stop);
    if (isFinal(task.status)) return task;
    throw stop.reason;
  }

  async function pause(paused: boolean, name: string, { schedule = false } = {}): Promise<boolean> {
    const target: PauseTarget = schedule ? { schedule: name } : { tool: name };
    return (await setPaused(db, ACTOR, target, paused)).changed;
  }

  const ledger: Ledger = {
    app: runtime.app,
    async startWorker(overrides) {
      const worker = await runtime.startWorker(parseSettings({ ...settings, ...overrides }));
      return { stop: () => worker.stop() };
    },

    async submit(given: ToolReference, args: unknown = {}, options: SubmitOptions = {}) {
      const { transaction, ...rest } = options;
      const name = parseInput(identifier, nameOfTool(given) ?? given, "tool name");
      // A name that is not known here may be another process's, whose worker checks the arguments.
      const tool = runtime.tools.get(name) ?? servedElsewhere(given);
      if (tool && tool.kind !== "queued")
        throw new LedgerError("invalid", `No worker runs ${name}, so it cannot be submitted`);
      if (typeof args !== "object" || args === null || Array.isArray(args)) {
        throw new LedgerError("invalid", "The arguments of a task must be an object");
      }
      const normalized = tool && (await normalize(tool, args, await parseArguments(tool, args)));
      const submission = {
        ...parseInput(submitOptions, rest, "options"),
        tool: name,
        arguments: args,
        normalized,
        actor: ACTOR,
        submittedIn: runningTask(),
        traceparent: activeTraceparent(),
      };
      return transaction ? submitIn(transaction, submission) : (await submit(submission)).task.id;
    },

    get,
    wait: (first: ToolReference, second?: string | WaitOptions, third?: WaitOptions) =>
      (typeof second === "string"
        ? wait(second, third, nameOfTool(first))
        : wait(first as string, second)) as Promise<never>,
    list: (filter) => operator.list(filter),
    history: (id) => readHistory(db, id),
    show: (id, options) => operator.show(id, options).then(withPlainNumbers),
    page: (id, list, options) => readListPage(db, id, list, options).then(withPlainNumbers),
    cancel: (id) => operator.cancel(id),
    complete: (id, result) => operator.complete(id, result),
    fail: (id, message) => operator.fail(id, message),
    signal: async (id, name, value, options) =>
      operator.signal(id, name, value, transactionOf(options)),
    signalKey: async (key, value, options) =>
      operator.signalKey(key, value, transactionOf(options)),
    send: async (id, value, options = {}) =>
      messages.send(id, value, ACTOR, parseInput(sendOptions, options, "options").idempotencyKey),
    async answer(id, name, answer, { by } = {}) {
      const owner = parseInput(identifier.default(ACTOR), by, "by");
      const actor = by === undefined ? ACTOR : `${ACTOR}:${by}`;
      const role = by === undefined ? "host" : "vouched";
      try {
        await answerAs(db, { owner, actor, scopes: [], role }, id, name, () => answer);
        return true;
      } catch (error) {
        if (error instanceof LedgerError && error.kind === "conflict") return false;
        throw error;
      }
    },
    retry: (id, options) => operator.retry(id, options),
    proceed: (id) => operator.proceed(id),
    pause: (name, options) => pause(true, name, options),
    unpause: (name, options) => pause(false, name, options),
    schedule: async (definition) =>
      saveSchedules(db, ACTOR, [await toSchedule(definition, runtime.tools)]),
    unschedule: (name) => unschedule(db, ACTOR, name),
    schedules: (filter) => listSchedules(db, filter),
    runSchedule: (name) => runSchedule(db, ACTOR, name),
    close() {
      closed.abort(new LedgerError("unavailable", "The ledger is closed"));
      return runtime.close();
    },
  };
  return outsideTransaction(db, "ledger", ledger, { submit: 2, signal: 3, signalKey: 2 });
}
