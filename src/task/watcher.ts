import { willNotPass } from "../db/errors.js";
import { hintKey } from "../db/hints.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { TaskKey } from "./read.js";
import type { Task } from "./task.js";

/** Gets the task whenever it has changed, or nothing once it is gone. */
export type TaskListener = (task: Task | undefined) => void;

interface Watch extends TaskKey {
  seen: string;
  listener: TaskListener;
  onError: ((error: unknown) => void) | undefined;
  failingSince?: number;
}

const POLL_MS = 1000;
/** A waiter is told of an error only after reads have failed for this long. */
const FAILING_MS = 2000;

/** Serves all of a process's waiters with no connection held. Reads at one moment share a statement. */
export class Watcher {
  readonly #watches = new Map<string, Set<Watch>>();
  readonly #hinted = new Set<string>();
  readonly #poller: Periodic;
  #nextPoll = 0;

  constructor(
    private readonly read: (key: TaskKey) => Promise<Task | undefined>,
    log: Log,
  ) {
    this.#poller = new Periodic(POLL_MS, log, () => this.#look());
  }

  watch(task: Task, listener: TaskListener, onError?: Watch["onError"]): () => void {
    const key = hintKey(task.id);
    const watch = { id: task.id, owner: task.owner, seen: fingerprint(task), listener, onError };
    const watches = this.#watches.get(key) ?? new Set();
    this.#watches.set(key, watches.add(watch));
    // It may have changed between the caller's read and now.
    this.hint([key]);
    return () => {
      if (watches.delete(watch) && watches.size === 0) this.#watches.delete(key);
    };
  }

  readonly hint = (keys: string[]): void => {
    if (this.#watches.size === 0) return;
    if (keys.length === 0) this.#nextPoll = 0;
    for (const key of keys) if (this.#watches.has(key)) this.#hinted.add(key);
    if (keys.length === 0 || this.#hinted.size > 0) this.#poller.runSoon();
  };

  stop(): Promise<void> {
    return this.#poller.stop();
  }

  async #look(): Promise<number> {
    const all = performance.now() >= this.#nextPoll;
    if (all) this.#nextPoll = performance.now() + POLL_MS;
    const keys = all ? [...this.#watches.keys()] : [...this.#hinted];
    this.#hinted.clear();

    const watches = keys.flatMap((key) => [...(this.#watches.get(key) ?? [])]);
    const reads = await Promise.allSettled(watches.map((watch) => this.#update(watch)));
    const failed = reads.find((read) => read.status === "rejected");
    if (failed) throw failed.reason;
    return Math.max(this.#nextPoll - performance.now(), 1);
  }

  async #update(watch: Watch): Promise<void> {
    const task = await this.read(watch).catch((error: unknown) => {
      watch.failingSince = willNotPass(error)
        ? (watch.failingSince ?? performance.now())
        : undefined;
      if (performance.now() - (watch.failingSince ?? Infinity) >= FAILING_MS)
        watch.onError?.(error);
      throw error;
    });
    watch.failingSince = undefined;
    const seen = task ? fingerprint(task) : "gone";
    if (seen === watch.seen || !this.#watches.get(hintKey(watch.id))?.has(watch)) return;
    watch.seen = seen;
    watch.listener(task);
  }
}

function fingerprint({ status, statusMessage, progress, total, questions }: Task): string {
  return JSON.stringify([
    status,
    statusMessage,
    progress,
    total,
    questions.map(({ name }) => name),
  ]);
}
