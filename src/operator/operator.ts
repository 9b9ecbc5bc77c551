import { z } from "zod";
import type { Database } from "../db/database.js";
import type { Transaction } from "../db/host-transaction.js";
import { LedgerError, messageOf, parseInput, taskNotFound } from "../errors.js";
import type { Settings } from "../settings.js";
import { sendByKey, signalKey } from "../signals/key.js";
import {
  cancelTask,
  changeStatus,
  completeTask,
  proceedTask,
  retryTask,
  retryTaskOnce,
  signalTask,
} from "../task/change.js";
import { encodePayload } from "../task/payload.js";
import { toToolResult } from "../task/result.js";
import { isFinal } from "../task/task.js";
import { identifier } from "../text.js";
import {
  changeSelection,
  makeSelection,
  type Progress,
  readProgress,
  type Selection,
} from "./bulk.js";
import type { BulkAction } from "./bulk-words.js";
import { taskFilter } from "./filter.js";
import {
  detailOptions,
  listOptions,
  listSummaries,
  readDetail,
  readRetries,
  type TaskDetail,
  type TaskList,
} from "./overview.js";
import { withMatches } from "./search.js";
import type { Change } from "./select.js";

const narrowing = taskFilter.refine(
  (filter) => Object.keys(filter).length > 0,
  "it is empty, which would match every task. Narrow it, for example by tool or status",
);

function changeOf(action: BulkAction, filter: unknown): Change {
  return { action, filter: parseInput(narrowing, filter, "filter") };
}

const retryOptions = z
  .strictObject({ resume: z.boolean().optional(), from: identifier.optional() })
  .transform(({ from, resume = from !== undefined }) => ({ resume, from }));

/**
 * What can be done to any owner's task, by the library's host, the operator API and the console.
 * An unknown task is an error. A change returns false when the task had already finished.
 */
export class Operator {
  constructor(
    private readonly db: Database,
    private readonly settings: Settings,
    /** The name that the history records. */
    readonly actor: string,
  ) {}

  async list(filter: unknown = {}): Promise<TaskList> {
    const options = parseInput(listOptions, filter, "filter");
    const list = await listSummaries(this.db, options);
    if (options.search === undefined) return list;
    return { ...list, tasks: await withMatches(this.db, list.tasks, options.search) };
  }

  async show(id: string, given: unknown = {}): Promise<TaskDetail> {
    const options = parseInput(detailOptions, given, "options");
    return (await readDetail(this.db, id, options)) ?? Promise.reject(taskNotFound());
  }

  cancel(id: string): Promise<boolean> {
    return cancelTask(this.db, { id, actor: this.actor });
  }

  async complete(id: string, result: unknown): Promise<boolean> {
    const json = this.#encode(() => toToolResult(result), "The result");
    return completeTask(this.db, { id, actor: this.actor }, json);
  }

  async fail(id: string, message: string): Promise<boolean> {
    parseInput(z.string(), message, "message");
    const change = { status: "failed", message } as const;
    return changeStatus(this.db, { id, actor: this.actor }, change, this.settings);
  }

  /** Also returns false if the signal was already sent, or its wait has timed out. */
  async signal(
    id: string,
    name: string,
    value: unknown,
    transaction?: Transaction,
  ): Promise<boolean> {
    parseInput(identifier, name, "signal name");
    const json = this.#encode(() => value, "The signal's value");
    return signalTask(this.db, { id, actor: this.actor }, name, json, transaction);
  }

  /** Signals every wait for this key. Returns false if the key has a value already. */
  async signalKey(key: string, value: unknown, transaction?: Transaction): Promise<boolean> {
    parseInput(signalKey, key, "key");
    const json = this.#encode(() => value, "The signal's value");
    return sendByKey(this.db, this.actor, key, json, transaction);
  }

  /** Lets a diverged task go on in the present code, or gives up a failed undo. Otherwise false. */
  proceed(id: string): Promise<boolean> {
    return proceedTask(this.db, { id, actor: this.actor });
  }

  /** Starts a new task like a finished one, and returns its id. */
  async retry(id: string, options: unknown = {}): Promise<string> {
    const retry = parseInput(retryOptions, options, "options for a retry");
    return retryTask(this.db, { id, actor: this.actor }, retry);
  }

  /** Like `retry`, but returns an earlier retry with the same `resume`, if there is one. */
  async retryOnce(id: string, options: unknown): Promise<{ id: string; isNew: boolean }> {
    const wanted = parseInput(retryOptions, options, "options for a retry");
    const earlier = await readRetries(this.db, id);
    const retry = await retryTaskOnce(this.db, { id, actor: this.actor }, wanted);
    return { id: retry, isNew: earlier.every((each) => each.id !== retry) };
  }

  /** Counts what a bulk change would take, and keeps those tasks as a selection. */
  async select(action: BulkAction, filter: unknown): Promise<Selection> {
    return makeSelection(this.db, changeOf(action, filter));
  }

  async progress(action: BulkAction, filter: unknown, selection: string): Promise<Progress> {
    return readProgress(this.db, changeOf(action, filter), selection);
  }

  /** Acts on the tasks of a selection that still match. Without one, it selects them first. */
  async changeMatching(action: BulkAction, filter: unknown, selection?: string): Promise<Progress> {
    const token = selection ?? (await this.select(action, filter)).selection;
    return changeSelection(this.db, changeOf(action, filter), token, this.actor);
  }

  /** The error for a change that returned false. `otherwise` is for an unfinished task. */
  async whyTooLate(id: string, otherwise = "The task has moved on."): Promise<LedgerError> {
    const { status, isError } = await this.show(id, { limit: 1 });
    const ended = isError ? "has already ended with an error result" : `is already ${status}`;
    return new LedgerError("conflict", isFinal(status) ? `The task ${ended}.` : otherwise);
  }

  /** A value that cannot be stored is the caller's bad input, and does not fail the task. */
  #encode(value: () => unknown, what: string): string {
    try {
      return encodePayload(value(), what, this.settings.maxResultSize) ?? "null";
    } catch (error) {
      throw new LedgerError("invalid", messageOf(error));
    }
  }
}
