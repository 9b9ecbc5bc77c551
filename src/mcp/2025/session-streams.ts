import { randomUUID } from "node:crypto";
import { batched } from "../../db/batch.js";
import type { Database } from "../../db/database.js";
import { hintKey } from "../../db/hints.js";
import type { Log } from "../../log.js";
import { Periodic } from "../../periodic.js";
import { type Caller, isFinal, type Task } from "../../task/task.js";
import type { Stream } from "../stream.js";
import type { Tasks } from "../tasks.js";
import { followedTasks, isHeldElsewhere } from "./other-sessions.js";
import type { Session } from "./session.js";
import * as store from "./session-store.js";
import { questionTopic, TaskNotifier } from "./task-notifier.js";

// How long the GET stream holds a question back, in case the client opens tasks/result for it.
const GET_DEFERS_MS = 1500;
// Longer for another session's task, so that its own session is asked first if still connected.
const INHERITED_DEFERS_MS = 2 * GET_DEFERS_MS;
const POLL_MS = 1000;

/** A session's GET stream, with an unwatch function for each of its tasks. */
interface Listener {
  session: Session;
  caller: Caller;
  stream: Stream;
  tasks: Map<string, () => void>;
  /** The unfinished tasks that only the owner's other sessions follow. Undefined until read. */
  inherited?: Set<string>;
  /** How many times a newer stream of the session has replaced it. */
  replaced: number;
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
  reopen(session: Session, taskId: string, name: string, refusal: string): Promise<void> {
    const follower = { taskId, session: session.key };
    return store.refuseDelivery(this.db, follower, questionTopic(name), refusal);
  }

  /** Serves a GET stream until it closes. */
  listen(session: Session, caller: Caller, stream: Stream): void {
    this.#unlisten ??= this.db.hints.on("followed", (keys) => {
      const concerns = ({ session }: Listener): boolean => keys.includes(hintKey(session.key));
      if (keys.length === 0 || [...this.#listeners].some(concerns)) this.#finder.runSoon();
    });
    const listener: Listener = { session, caller, stream, tasks: new Map(), replaced: 0 };
    const end = (): void => {
      this.#listeners.delete(listener);
      for (const unwatch of listener.tasks.values()) unwatch();
      stream.close();
    };
    for (const older of this.#listeners)
      if (older.session.key === session.key) this.#setAside(older);
    this.#listeners.add(listener);
    stream.signal.addEventListener("abort", end);
    if (stream.signal.aborted) end();
    this.#finder.runSoon();
  }

  async stop(): Promise<void> {
    this.#unlisten?.();
    await Promise.all([this.#finder.stop(), this.#renewer.stop()]);
  }

  /** A client that opens a new stream has most likely lost this one, and the forms sent on it. */
  #setAside(listener: Listener): void {
    const { stream, tasks } = listener;
    listener.replaced++;
    for (const unwatch of tasks.values()) unwatch();
    tasks.clear();
    const holder = this.#holders.get(stream);
    if (holder) this.#release(holder).catch(() => {});
  }

  async #findTasks(): Promise<void> {
    // Of a session's GET streams, only the newest is used.
    const listeners = new Map([...this.#listeners].map((each) => [each.session.key, each]));
    if (listeners.size === 0) return;
    const followers = await store.followersIn(this.db, [...listeners.keys()]);
    await Promise.allSettled(
      followers.map((follower) => {
        const listener = listeners.get(follower.session) as Listener;
        listener.inherited?.delete(follower.taskId);
        return this.#adopt(listener, follower);
      }),
    );
    await this.#inherit([...listeners.values()]);
  }

  /** Gives each new stream the tasks that its owner's earlier sessions left unfinished. */
  async #inherit(listeners: Listener[]): Promise<void> {
    if (!this.tasks.canList) return;
    const byOwner = new Map<string, string[]>();
    for (const listener of listeners) {
      const { caller, session, tasks } = listener;
      if (!listener.inherited) {
        const ids = byOwner.get(caller.owner) ?? (await followedTasks(this.db, caller.owner));
        byOwner.set(caller.owner, ids);
        listener.inherited = new Set(ids.filter((id) => !tasks.has(id)));
      }
      const waiting = [...listener.inherited].filter((id) => !tasks.has(id));
      await Promise.allSettled(
        waiting.map((taskId) => this.#adopt(listener, { taskId, session: session.key })),
      );
    }
  }

  async #adopt(listener: Listener, follower: store.Follower): Promise<void> {
    const { session, caller, stream, tasks, replaced } = listener;
    if (tasks.has(follower.taskId)) return;
    const forget = async (): Promise<void> => {
      tasks.get(follower.taskId)?.();
      listener.inherited?.delete(follower.taskId);
      await store.removeFollower(this.db, follower).catch(() => {});
      tasks.delete(follower.taskId);
    };

    const task = await this.tasks.find(follower.taskId, caller, false);
    if (!task) return forget();
    if (stream.signal.aborted || listener.replaced !== replaced) return;
    const isInherited = (): boolean => listener.inherited?.has(task.id) === true;
    let isWatched = true;
    const notifier = this.#notifier(
      session,
      stream,
      task,
      follower.progressToken,
      isInherited() ? INHERITED_DEFERS_MS : GET_DEFERS_MS,
      async (topic) =>
        isWatched && !(isInherited() && (await isHeldElsewhere(this.db, follower, topic))),
    );
    notifier.announce();
    if (isFinal(task.status)) return forget();
    const unwatch = this.tasks.watch(task, caller, (changed) => {
      if (changed) notifier.tell(changed);
      if (!changed || isFinal(changed.status)) void forget();
    });
    tasks.set(task.id, () => {
      isWatched = false;
      unwatch();
    });
  }

  #notifier(
    session: Session,
    stream: Stream,
    task: Task,
    progressToken: store.Follower["progressToken"],
    deferMs: number,
    mayTake: (topic: string) => Promise<boolean> = async () => true,
  ): TaskNotifier {
    const follower = { taskId: task.id, session: session.key };
    const take = async (topic: string): Promise<boolean> => {
      if (!(await mayTake(topic)) || stream.signal.aborted) return false;
      const holder = this.#holderOf(stream);
      const taken = await store.takeDelivery(this.db, follower, topic, holder);
      if (stream.signal.aborted) await this.#release(holder);
      return taken;
    };
    return new TaskNotifier(task, {
      stream,
      progressToken,
      modes: session.modes,
      pageOf: session.pageOf,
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
