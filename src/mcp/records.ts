import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { answerQuestion, changeStatus } from "../task/change.js";
import { listTasks } from "../task/list.js";
import type { Answer } from "../task/question.js";
import { createReader, readArguments } from "../task/read.js";
import type { Submitted } from "../task/submit.js";
import { countUnfinished, createSubmitter } from "../task/submit.js";
import type { Caller, Page, StatusChange, Task } from "../task/task.js";
import { type TaskListener, Watcher } from "../task/watcher.js";
import type { TaskTool } from "../tools/tool.js";
import { createUnfinishedLimit } from "./unfinished-limit.js";

export interface NewTask {
  caller: Caller;
  /** As the client sent them. */
  arguments: unknown;
  ttlMs?: number;
  pollIntervalMs?: number;
  idempotencyKey?: string;
  answers?: [string, Answer][];
  traceparent?: string;
}

/**
 * What the MCP task methods need of the place where tasks are kept. It is the one seam that a
 * custom task store plugs into, so it does not grow: any other feature takes the `Database`.
 */
export interface TaskRecords {
  /** The database that they are in, unless they are a custom store's. */
  readonly db?: Database;
  /** Also sees to it that a queued tool is run. */
  create(tool: TaskTool, request: NewTask): Promise<Submitted>;
  get(id: string, owner: string, withResult: boolean): Promise<Task | undefined>;
  argumentsOf(task: Task): Promise<unknown>;
  list(owner: string, cursor?: string): Promise<Page<Task>>;
  /** Returns false when the task had already finished, and throws when the owner has none such. */
  update(id: string, owner: string, change: StatusChange): Promise<boolean>;
  answer(task: Task, name: string, answer: Answer): Promise<unknown>;
  /**
   * Reports what differs from `task`, and returns the way to stop. An outage is waited out, and
   * `onError` hears of an error that will not pass.
   */
  watch(task: Task, listener: TaskListener, onError?: (error: unknown) => void): () => void;
  close(): Promise<void>;
}

/** Tasks kept in the taskledger schema. */
export function ledgerRecords(db: Database, settings: Settings, log: Log): TaskRecords {
  const limit = settings.maxUnfinishedTasks;
  const submit = createSubmitter(db);
  const read = createReader(db);
  const hasRoom = createUnfinishedLimit(limit, (owner) => countUnfinished(db, owner, limit));
  const watcher = new Watcher((key) => read(key, false), log);
  let listening = false;

  return {
    db,
    async create(tool, { caller, ...request }) {
      return submit({
        ...request,
        tool: tool.name,
        owner: caller.owner,
        scopes: caller.scopes,
        actor: caller.owner,
        external: tool.kind === "external",
        maxUnfinished: (await hasRoom(caller.owner)) ? undefined : limit,
      });
    },
    get: (id, owner, withResult) => read({ id, owner }, withResult),
    argumentsOf: (task) => readArguments(db, task),
    list: (owner, cursor) => listTasks(db, owner, cursor),

    update(id, owner, change) {
      const result = change.result ?? (change.status === "completed" ? { content: [] } : undefined);
      return changeStatus(db, { id, owner, actor: owner }, { ...change, result }, settings);
    },
    answer: ({ id, owner }, name, answer) =>
      answerQuestion(db, { id, owner, actor: owner }, name, answer),

    watch(task, listener, onError) {
      // Not before: a process that only submits needs no listening connection.
      if (!listening)
        for (const kind of ["changed", "ended"] as const) db.hints.on(kind, watcher.hint);
      listening = true;
      return watcher.watch(task, listener, onError);
    },
    close: () => watcher.stop(),
  };
}
