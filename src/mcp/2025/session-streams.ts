import { randomUUID } from "node:crypto";
import { batched } from "../../db/batch.js";
import type { Database } from "../../db/database.js";
import { hintKey } from "../../db/hints.js";
import type { Log } from "../../log.js";
import { Periodic } from "../../periodic.js";
import { type Caller, isFinal, type Task } from "../../task/task.js";
import type { Stream } from "../stream.js";
import type { Tasks } from "../tasks.js";
import type { Session } from "./session.js";
import * as store from "./session-store.js";
import { questionTopic, TaskNotifier } from "./task-notifier.js";

// How long the GET stream holds a question back, in case the client opens tasks/result for it.
const GET_DEFERS_MS = 1500;
const POLL_MS = 1000;

/** A session's GET stream, with an unwatch function for each of its tasks. */
interface Listener {
  session: Session;
  caller: Caller;
  stream: Stream;
  tasks: Map<string, () => void>;
}

/**
 * Sends task updates to 2025 sessions. A session may have streams on several replicas, so the
 * database decides which one delivers a question, or a task's progress.
 */
export class SessionStreams {
  readonly #listeners = new Set<Listener>();
  readonly #holders = new Map<Stream, string>();
  readonly #finder: Periodic;
  readonly #renewer: Periodic;
  readonly #add: (follower: store.Follower) => Promise<unknown>;
  readonly #tokenOf: (follower: store.Follower) => Promise<store.Follower["progressToken"]>;
  readonly #release: (stream: string) => Promise<unknown>;
  #unlisten: (() => void) | undefined;

  constructor(
    private readonly db: Database,
    private readonly tasks: Tasks,
    log: Log,
  ) {
    this.#add = batched((followers: store.Follower[]) =>
      store.addFollowers(db, followers).then(() => []),
    );
    this.#tokenOf = batched((followers: store.Follower[]) => store.progressTokensOf(db, followers));
    this.#release = batched((streams: string[]) =>
      store.releaseDeliveries(db, streams).then(() => []),
    );
    this.#finder = new Periodic(POLL_MS, log, () => this.#findTasks());
    this.#renewer = new Periodic(store.DELIVERY_HOLD_MS / 3, log, async () => {
      if (this.#holders.size > 0) await store.renewDeliveries(db, [...this.#holders.values()]);
    });
  }

  /** Puts the task on the session's GET stream. If this fails, polling still works. */
  follow(session: Session, taskId: string, progressToken?: store.Follower["progressToken"]): void {
    this.#add({ taskId, session: session.key, progressToken }).catch(() => {});
  }

  /** For a `tasks/result` stream. Call the returned function with each change of the task. */
  async carry(session: Session, stream: Stream, task: Task): Promise<TaskNotifier["tell"]> {
    const follower = { taskId: task.id, session: session.key };
    const progressToken = await this.#tokenOf(follower);
    return this.#notifier(session, stream, task, progressToken, 0).tell;
  }

  /** Lets the session's next stream ask a question again, after an invalid answer. */
  reopen(session: Session, taskId: string, name: string): Promise<void> {
    return store.dropDelivery(this.db, { taskId, session: session.key }, questionTopic(name));
  }

  /** Serves a GET stream until it closes. */
  listen(session: Session, caller: Caller, stream: Stream): void {
    this.#unlisten ??= this.db.hints.on("followed", (keys) => {
      const concerns = ({ session }: Listener): boolean => keys.includes(hintKey(session.key));
      if (keys.length === 0 || [...this.#listeners].some(concerns)) this.#finder.runSoon();
    });
    const listener: Listener = { session, caller, stream, tasks: new Map() };
    const end = (): void => {
      this.#listeners.delete(listener);
      for (const unwatch of listener.tasks.values()) unwatch();
      stream.close();
    };
    this.#listeners.add(listener);
    stream.signal.addEventListener("abort", end);
    if (stream.signal.aborted) end();
    this.#finder.runSoon();
  }

  async stop(): Promise<void> {
    this.#unlisten?.();
    await Promise.all([this.#finder.stop(), this.#renewer.stop()]);
  }

  async #findTasks(): Promise<void> {
    // Of a session's GET streams, only the newest is used.
    const listeners = new Map([...this.#listeners].map((each) => [each.session.key, each]));
    if (listeners.size === 0) return;
    const followers = await store.followersIn(this.db, [...listeners.keys()]);
    await Promise.allSettled(
      followers.map((follower) =>
        this.#adopt(listeners.get(follower.session) as Listener, follower),
      ),
    );
  }

  async #adopt(
    { session, caller, stream, tasks }: Listener,
    follower: store.Follower,
  ): Promise<void> {
    if (tasks.has(follower.taskId)) return;
    const forget = async (): Promise<void> => {
      tasks.get(follower.taskId)?.();
      await store.removeFollower(this.db, follower).catch(() => {});
      tasks.delete(follower.taskId);
    };

    const task = await this.tasks.find(follower.taskId, caller, false);
    if (!task) return forget();
    if (stream.signal.aborted) return;
    const notifier = this.#notifier(session, stream, task, follower.progressToken, GET_DEFERS_MS);
    notifier.announce();
    if (isFinal(task.status)) return forget();
    tasks.set(
      task.id,
      this.tasks.watch(task, caller, (changed) => {
        if (changed) notifier.tell(changed);
        if (!changed || isFinal(changed.status)) void forget();
      }),
    );
  }

  #notifier(
    session: Session,
    stream: Stream,
    task: Task,
    progressToken: store.Follower["progressToken"],
    deferMs: number,
  ): TaskNotifier {
    const follower = { taskId: task.id, session: session.key };
    const take = async (topic: string): Promise<boolean> => {
      if (stream.signal.aborted) return false;
      const holder = this.#holderOf(stream);
      const taken = await store.takeDelivery(this.db, follower, topic, holder);
      if (stream.signal.aborted) await this.#release(holder);
      return taken;
    };
    return new TaskNotifier(task, {
      stream,
      progressToken,
      canBeAsked: session.canBeAsked,
      deferMs,
      take,
    });
  }

  #holderOf(stream: Stream): string {
    const known = this.#holders.get(stream);
    if (known) return known;
    const holder = randomUUID();
    this.#holders.set(stream, holder);
    stream.signal.addEventListener("abort", () => {
      this.#holders.delete(stream);
      this.#release(holder).catch(() => {});
    });
    return holder;
  }
}
