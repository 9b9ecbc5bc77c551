// An undo must not start while its step may still be running, and a step that ignores its signal
// outlives its attempt's lease. So such an attempt keeps a row in live_attempts until its code stops.

import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import { build } from "../db/database.js";
import { persist } from "../db/persist.js";
import { taskSteps } from "../db/schema/index.js";
import type { Attempt } from "../queue/attempt.js";
import type { Entry, EntryKey } from "./entry.js";
import type { LiveRenewer } from "./store.js";

// Long enough for a step to obey its signal, so that a stopping worker can record that it has.
const PROMPT_MS = 200;
const LONGEST_PAUSE_MS = 250;

export interface WatchedStep extends EntryKey {
  readonly nests: boolean;
  readonly isUndoable: boolean;
  readonly working: Promise<Entry> | undefined;
  read(entry: Entry): unknown;
}

export class LiveAttempt {
  readonly entered: Promise<unknown>;
  readonly over: Promise<void>;
  readonly #running = new Map<Promise<unknown>, WatchedStep>();
  /** What steps with an undo have returned, until it is stored. */
  readonly #values = new Map<string, string>();
  readonly #key: unknown[];
  /** The statements that must have ended before it leaves. */
  #sent: Promise<unknown> = Promise.resolve();
  #tailAt = -1;
  #onOver = (): void => {};
  /** A step was cut short by an error of ours, and may have left work running beside it. */
  #hasCutShort = false;
  #renewal: NodeJS.Timeout | undefined;
  #hasLeft = false;

  constructor(
    readonly attempt: Attempt,
    private readonly renewRow: LiveRenewer,
    /** Whether the handler is busy outside any step. */
    private readonly runsOwnCode: () => boolean,
  ) {
    const { db, settings } = attempt.host;
    this.#key = [attempt.id, attempt.worker, attempt.token];
    this.entered = attempt.persist(async () => {
      const params = [...this.#key, settings.lease];
      return (
        (await this.#send(db.value("taskledger._enter_attempt($1, $2, $3, $4)", params))) ||
        undefined
      );
    });
    this.over = new Promise((resolve) => {
      this.#onOver = resolve;
    });
    if (!attempt.over) this.#renewIn(settings.lease / 3);
  }

  watch(step: WatchedStep): void {
    const { name, working, nests, isUndoable } = step;
    // A transaction cannot commit once its attempt is over.
    if (!working || !nests) return;
    this.#running.set(working, step);
    const keep = ({ value }: Entry): void => {
      if (isUndoable && value !== null) this.#values.set(name, value);
    };
    void working.then(keep, () => {}).then(() => this.#running.delete(working));
  }

  /** Whether an undo waits for the step's function to its end, however long that takes. */
  waitsFor({ isUndoable }: Pick<WatchedStep, "isUndoable">): boolean {
    return isUndoable || this.attempt.task.extra?.undoWaits === true;
  }

  /**
   * A call of `ctx` never ends once its attempt is over, and that would hang such a function. So an
   * `inner` step that had begun gives its value unstored, and any other call rejects.
   */
  unblock<Value>(
    step: Pick<WatchedStep, "isUndoable">,
    call: Promise<Value>,
    inner?: WatchedStep,
  ): Promise<Value> {
    if (!this.waitsFor(step)) return call;
    let isOpen = true;
    const instead = async (): Promise<Value> => {
      if (isOpen) await nextTurn();
      if (!isOpen) return call;
      if (inner?.working) return inner.read(await inner.working) as Value;
      this.#hasCutShort = true;
      throw new DOMException("The attempt has ended", "AbortError");
    };
    const ended = call.finally(() => {
      isOpen = false;
    });
    const unblocked = Promise.race([ended, this.over.then(instead)]);
    unblocked.catch(() => {});
    return unblocked;
  }

  /**
   * After this outcome the handler has awaited something outside a step, which an undo's replay must
   * not do again. It needs no lease, since a cancel may have just ended that.
   */
  noteTail(seq: number): void {
    if (seq === this.#tailAt) return;
    this.#tailAt = seq;
    const { id, host } = this.attempt;
    const row = { taskId: id, kind: "tail", name: `${seq}`, state: "done" } as const;
    const insert = build.insert(taskSteps).values(row).onConflictDoNothing();
    void this.#send(
      persist(
        () => host.db.run(insert),
        () => !this.attempt.over,
      ),
    );
  }

  stored(entries: Entry[]): void {
    for (const { kind, name } of entries) if (kind === "step") this.#values.delete(name);
  }

  /** Call it when the attempt is over. It resolves soon, and goes on for as long as it must. */
  leave(): Promise<unknown> {
    this.#onOver();
    const left = this.#leave().catch((err) => {
      const { host, id: taskId } = this.attempt;
      if (!host.stopped) host.log.warn({ taskId, err }, "the end of an attempt was not recorded");
    });
    return Promise.race([left, delay(PROMPT_MS, undefined, { ref: false })]);
  }

  async #leave(): Promise<void> {
    const { db, settings } = this.attempt.host;
    const patientUntil = performance.now() + settings.lease;
    for (let ms = 2; this.#isBusy(performance.now() < patientUntil); ms *= 2)
      await delay(Math.min(ms, LONGEST_PAUSE_MS), undefined, { ref: false });
    await this.#sent;
    this.#hasLeft = true;
    clearTimeout(this.#renewal);

    const params = [...this.#key, [...this.#values.keys()], [...this.#values.values()]];
    const queued = await persist(
      () => db.value("taskledger._leave_attempt($1, $2, $3, $4::text[], $5::text[])", params),
      () => !this.attempt.host.stopped,
    );
    if (queued) db.hints.send("queued");
  }

  /** Other steps are waited for only while `isPatient`, so that one which hangs holds up no refund. */
  #isBusy(isPatient: boolean): boolean {
    if (this.attempt.task.extra?.undoWaits && this.runsOwnCode()) return true;
    if (isPatient) return this.#running.size > 0 || this.#hasCutShort;
    return [...this.#running.values()].some((step) => this.waitsFor(step));
  }

  #send<Value>(statement: Promise<Value>): Promise<Value> {
    this.#sent = Promise.allSettled([this.#sent, statement]);
    return statement;
  }

  #renewIn(ms: number): void {
    if (!this.#hasLeft) this.#renewal = setTimeout(() => this.#renew(), ms).unref();
  }

  async #renew(): Promise<void> {
    const { host } = this.attempt;
    try {
      await this.renewRow(this.attempt);
      this.#renewIn(host.settings.lease / 3);
    } catch {
      if (!host.stopped) this.#renewIn(LONGEST_PAUSE_MS);
    }
  }
}
