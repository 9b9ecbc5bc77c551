import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { answerQuestion, changeStatus } from "../task/change.js";
import type { Answer } from "../task/question.js";
import { createReader, listTasks, readArguments } from "../task/read.js";
import {
  countUnfinished,
  createSubmitter,
  type NotedCall,
  type Submitted,
} from "../task/submit.js";
import type { Caller, Page, StatusChange, Task } from "../task/task.js";
import { type TaskListener, Watcher } from "../task/watcher.js";
import type { TaskTool } from "../tools/tool.js";
import { createUnfinishedLimit } from "./unfinished-limit.js";

export interface NewTask {
  caller: Caller;
  /** As the client sent them. */
  arguments: unknown;
  /** For a unique tool, as its schema completes them. */
  normalized?: unknown;
  ttlMs?: number;
  pollIntervalMs?: number;
  idempotencyKey?: string;
  answers?: [string, Answer][];
  traceparent?: string;
  call?: NotedCall;
}

/**
 * The storage behind the MCP task methods. A custom task store implements it, so it must stay
 * small: any other feature takes the `Database`.
 */
export interface TaskRecords {
  /** Undefined for a custom store. */
  readonly db?: Database;
  /** For a queued tool, it also arranges for the task to run. */
  create(tool: TaskTool, request: NewTask): Promise<Submitted>;
  get(id: string, owner: string, withResult: boolean): Promise<Task | undefined>;
  argumentsOf(task: Task): Promise<unknown>;
  list(owner: string, cursor?: string): Promise<Page<Task>>;
  /** Returns false when the task had already finished, and throws if the owner has no such task. */
  update(id: string, owner: string, change: StatusChange): Promise<boolean>;
  answer(task: Task, name: string, answer: Answer): Promise<unknown>;
  /**
   * Reports changes since `task`, and returns a function that stops watching. It keeps trying
   * through an outage, and calls `onError` for a permanent error.
   */
  watch(task: Task, listener: TaskListener, onError?: (error: unknown) => void): () => void;
  close(): Promise<void>;
}

/** Tasks kept in the taskledger schema. */
export function ledgerRecords(db: Database, settings: Settings, log: Log): TaskRecords {
  const limit = settings.maxUnfinishedTasks;
  const submit = createSubmitter(db);
  const read = createReader(db);
  const withinLimit = createUnfinishedLimit(limit, (owner) => countUnfinished(db, owner, limit));
  const watcher = new Watcher((key) => read(key, false), log);
  let listening = false;

  return {
    db,
    create: (tool, { caller, ...request }) =>
      withinLimit(caller.owner, (maxUnfinished) =>
        submit({
          ...request,
          tool: tool.name,
          owner: caller.owner,
          scopes: caller.scopes,
          actor: caller.owner,
          external: tool.kind === "external",
          maxUnfinished,
        }),
      ),
    get: (id, owner, withResult) => read({ id, owner }, withResult),
    argumentsOf: (task) => readArguments(db, task),
    list: (owner, cursor) => listTasks(db, owner, cursor),

    update(id, owner, change) {
      const result = change.result ?? (change.status === "completed" ? { content: [] } : undefined);
      return changeStatus(db, { id, owner, actor: owner }, { ...change, result }, settings);
    },
    answer: ({ id, owner }, name, answer) =>
      answerQuestion(db, { id, owner, actor: owner }, { name }, answer),

    watch(task, listener, onError) {
      // Started lazily, since a process that only submits needs no LISTEN connection.
      if (!listening)
        for (const kind of ["changed", "ended"] as const) db.hints.on(kind, watcher.hint);
      listening = true;
      return watcher.watch(task, listener, onError);
    },
    close: () => watcher.stop(),
  };
}
