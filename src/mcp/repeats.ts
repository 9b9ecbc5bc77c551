// Lets a repeated plain call join the task of an equal call that ended without its result.
// `_join_call` decides. This keeps the database informed of which calls are still open.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { batched } from "../db/batch.js";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { NotedCall } from "../task/submit.js";
import type { NewTask } from "./records.js";
import * as store from "./repeat-store.js";

const CONFIRM_MS = 200;
const ASK_AGAIN_MS = 40;
// How long to wait for a call's end to be stored. If it is late, a repeat only waits longer.
const STORE_END_MS = 500;

export interface Origin {
  /** Who calls: the owner, or a session where several people share one owner. */
  party: string;
  /** Its key among cancelled requests. */
  request?: string;
  /** Aborts when the client has left or cancelled. */
  signal: AbortSignal;
}

interface Arrival {
  owner: string;
  tool: string;
  arrived: number;
  /** Once it has been looked up. */
  key?: string;
}

/** How a call ended: with its result, with another response, or cut short by either side. */
type End = "result" | "answered" | "cut";

/** A call that repeats may find, from before it has a task until it ends. */
export interface TrackedCall {
  /** Returns the task that the call joined, or else the data to store with its new task. */
  join(
    start: NewTask,
    staysApart: boolean,
  ): Promise<{ joined: string; turn: number } | { noted: NotedCall }>;
  made(taskId: string): void;
  /** Opens the call again for its next round. False if an equal call has taken its task since. */
  resume(taskId: string, turn: number): Promise<boolean>;
  end(how: End): Promise<void>;
}

export class Repeats {
  readonly #holder = randomUUID();
  /** The id of each open call's task. */
  readonly #open = new Map<symbol, string>();
  /** The calls whose client has left, and whose end is not yet stored. */
  readonly #leaving = new Set<Arrival & { over: Promise<void> }>();
  #departures = 0;
  readonly #lookUp: (call: string) => Promise<store.Lookup>;
  readonly #forget: (taskId: string) => Promise<unknown>;
  readonly #markEnded: (end: store.Ended) => Promise<unknown>;
  /** Each call, until the database knows of its end. */
  readonly #unstored = new Set<Promise<void>>();
  #confirmer: Periodic | undefined;

  constructor(
    private readonly db: Database,
    private readonly log: Log,
  ) {
    this.#lookUp = batched(
      (calls: string[]) => store.lookUp(db, calls, this.#holder),
      (call) => call.length,
    );
    this.#forget = batched((ids: string[]) => store.forget(db, ids));
    this.#markEnded = batched((ends: store.Ended[]) => store.markEnded(db, ends, this.#holder));
  }

  track(tool: string, owner: string, { party, request, signal }: Origin): TrackedCall {
    const arrived = performance.now();
    let finish: () => void;
    const over = new Promise<void>((resolve) => {
      finish = resolve;
    });
    this.#unstored.add(over);
    const self = Symbol();
    const leaving = { owner, tool, arrived, over };
    const onLeave = (): void => {
      this.#leaving.add(leaving);
      this.#departures++;
    };
    if (signal.aborted) onLeave();
    signal.addEventListener("abort", onLeave);
    const made = (id: string): void => {
      this.#open.set(self, id);
      this.#confirmer ??= new Periodic(CONFIRM_MS, this.log, () =>
        store.confirmOpen(this.db, [...this.#open.values()]),
      );
    };

    return {
      join: async (start, staysApart) => {
        const encoded = JSON.stringify({
          owner,
          tool,
          arguments: JSON.stringify(start.arguments),
          normalized: JSON.stringify(start.normalized),
          // Other answers to askFirst make it another call.
          rest: JSON.stringify([party, start.answers]),
        });
        const departures = this.#departures;
        let found = await this.#lookUpAfterLeavers(encoded, leaving);
        // A client's cancel can arrive just after its repeat.
        if (this.#departures !== departures)
          found = await this.#lookUpAfterLeavers(encoded, leaving);
        const { key, sentKey, hasEarlier } = found;
        const noted = { key, sentKey, holder: this.#holder, request };
        while (hasEarlier && !staysApart) {
          const { joined, turn, unsure } = await store.joinCall(
            this.db,
            { ...noted, owner, tool },
            performance.now() - arrived,
          );
          if (joined) {
            made(joined);
            return { joined, turn };
          }
          if (!unsure) break;
          await delay(ASK_AGAIN_MS);
          if (signal.aborted) throw new LedgerError("conflict", "The request is over.");
        }
        return { noted };
      },
      made,
      resume: async (id, turn) => {
        const resumed = await store.resumeCall(this.db, id, this.#holder, turn);
        if (resumed) made(id);
        return resumed;
      },
      end: async (how) => {
        signal.removeEventListener("abort", onLeave);
        const stored = this.#close(self, request, how).catch(() => {});
        void stored.then(() => {
          this.#unstored.delete(over);
          this.#leaving.delete(leaving);
          finish();
        });
        // Before a receipt is sent, so that a repeat finds the end on any replica.
        if (how === "answered")
          await Promise.race([stored, delay(STORE_END_MS, undefined, { ref: false })]);
      },
    };
  }

  /** Call it once the streams have ended, and before the database closes. */
  async stop(): Promise<void> {
    await Promise.race([
      Promise.all(this.#unstored),
      delay(STORE_END_MS, undefined, { ref: false }),
    ]);
  }

  /** An equal call whose client has left may still be making its task. */
  async #lookUpAfterLeavers(encoded: string, call: Arrival): Promise<store.Lookup> {
    const earlier = [...this.#leaving].filter(
      ({ owner, tool, arrived }) =>
        owner === call.owner && tool === call.tool && arrived < call.arrived,
    );
    const found = await this.#lookUp(encoded);
    call.key = found.key;
    const equal = earlier.filter(({ key = found.key }) => key === found.key);
    if (equal.length === 0) return found;
    await Promise.all(equal.map(({ over }) => over));
    return this.#lookUp(encoded);
  }

  async #close(call: symbol, request: string | undefined, how: End): Promise<void> {
    const taskId = this.#open.get(call);
    if (taskId === undefined) return;
    this.#open.delete(call);
    if (this.#open.size === 0) {
      void this.#confirmer?.stop();
      this.#confirmer = undefined;
    }
    await (how === "result"
      ? this.#forget(taskId)
      : this.#markEnded({ taskId, request, hasLeft: how === "cut" }));
  }
}
