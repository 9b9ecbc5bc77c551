import { persist } from "../db/persist.js";
import type { Attempt } from "../queue/attempt.js";
import { isLost } from "../queue/store.js";
import type { Write } from "./entry.js";
import type { JournalWriter } from "./store.js";

/** Sends a run's writes to its journal, and keeps each until it is confirmed. */
export class RunWrites {
  readonly #unconfirmed = new Set<Write[]>();

  constructor(private readonly writeJournal: JournalWriter) {}

  send(attempt: Attempt, writes: Write[]): Promise<unknown> {
    this.#unconfirmed.add(writes);
    const written = attempt.persist(() => this.writeJournal({ lease: attempt, writes }));
    void written.then(() => this.#unconfirmed.delete(writes));
    return written;
  }

  /**
   * After an abort, stores what steps had returned before it. The handler has not seen those values,
   * so they get no `seq`.
   */
  storeValues(attempt: Attempt, unsent: Write[]): Promise<unknown> {
    const unstored = new Set<Write & { stored?: boolean }>([unsent, ...this.#unconfirmed].flat());
    const values = [...unstored].filter(
      ({ kind, state, stored }) => kind === "step" && state === "done" && !stored,
    );
    const store = async (value: Write): Promise<unknown> =>
      (await this.writeJournal({ lease: attempt, writes: [{ ...value, seq: null }] })) ??
      ((await isLost(attempt.host.db, attempt)) || undefined);
    return Promise.allSettled(
      values.map((value) =>
        persist(
          () => store(value),
          () => !attempt.lost,
        ),
      ),
    );
  }
}
