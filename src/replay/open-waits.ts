import { isWork, waitKeyOf } from "./call.js";
import type { EntryKey, WaitRequest } from "./entry.js";
import type { Slot, Slots } from "./slots.js";

// Waits that are older than the last outcome may have lost a Promise.race, and then the handler is
// not waiting for them. It gets this long to show that, before its task is parked.
const LINGER_MS = 200;

/** The waits of a run that have not settled, and what the database has yet to be told of them. */
export class OpenWaits {
  /** A check is needed: a wait may have settled, or one has been opened or withdrawn. */
  due = false;
  #opened: Slot[] = [];
  #withdrawn: EntryKey[] = [];
  #parkAfter = 0;

  constructor(private readonly slots: Slots) {}

  /** Whether a step is between its tries. */
  get hasBackoff(): boolean {
    return [...this.slots.in.waiting].some(({ call }) => isWork(call));
  }

  /** `fresh` says that the handler is surely waiting for it, so the task can be parked at once. */
  add(slot: Slot, fresh: boolean): void {
    this.slots.move(slot, "waiting");
    this.#opened.push(slot);
    this.due = true;
    if (fresh) this.#parkAfter = 0;
  }

  withdraw(key: EntryKey): void {
    this.#withdrawn.push(key);
    this.due = true;
  }

  /** The handler has got an outcome. */
  linger(now: number): void {
    this.#parkAfter = now + LINGER_MS;
  }

  /** Some waits have been dropped, and may have been the only reason for a check. */
  dropped(): void {
    if (this.slots.in.waiting.size === 0) this.due = this.#withdrawn.length > 0;
  }

  parkInMs(now: number): number {
    const { waiting, ready, running } = this.slots.in;
    if (waiting.size === 0 || ready.size + running.size > 0) return Infinity;
    const isNeeded = [...waiting].some(({ call, interest }) => isWork(call) || !interest.gone);
    return isNeeded ? this.#parkAfter - now : Infinity;
  }

  request(nextSeq: number, park: boolean): WaitRequest {
    const waiting = [...this.slots.in.waiting];
    // The first receive takes the next message. It must not be one that has lost a Promise.race:
    // those that are known to have lost are left out, and the one awaited last comes first.
    const receives = waiting
      .filter(({ call, interest }) => call.kind === "message" && !interest.gone)
      .sort((a, b) => b.interest.heededAfter - a.interest.heededAfter);
    const open = [...waiting.filter(({ call }) => call.kind !== "message"), ...receives];
    this.due = false;
    return {
      open: open.map(({ call }) => waitKeyOf(call)),
      opened: this.#opened.splice(0).flatMap(({ call, state, callSeq }) => {
        const wait = state === "waiting" && !isWork(call) && call.open;
        return typeof wait === "object" ? [{ ...wait, callSeq }] : [];
      }),
      withdrawn: this.#withdrawn.splice(0),
      nextSeq,
      park,
    };
  }
}
