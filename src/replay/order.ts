import type { Entry, EntryKey } from "./store.js";

// A handler that awaits something outside a step may ask for the next entry late. One whose code
// has changed never asks for it, and pays this once in each run.
const PATIENCE_MS = 1000;
// What an entry weighs apart from its value, in memory and in the time to replay it.
const ENTRY_BYTES = 1024;

/** A task's stored entries, handed out in the order in which its handler first saw them. */
export class Order {
  nextSeq = 0;
  bytes = 0;
  readonly #unplaced = new Map<string, Entry>();
  #queue: Entry[] = [];
  #head = 0;
  readonly #passed: Entry[] = [];
  /** From this place on, entries may belong to a branch that the handler no longer takes. */
  #certainUntil = Infinity;
  #waitingSince: number | undefined;
  readonly #skipped = new Set<string>();

  constructor(entries: Entry[]) {
    for (const entry of entries.sort((a, b) => (a.seq ?? 0) - (b.seq ?? 0))) this.add(entry);
  }

  /** The place of the last entry that an earlier run got, and this one has passed over. */
  get lastUnasked(): number {
    return this.#passed.at(-1)?.seq ?? -1;
  }

  add(entry: Entry): void {
    this.bytes += ENTRY_BYTES + (entry.value?.length ?? 0);
    this.nextSeq = Math.max(this.nextSeq, (entry.seq ?? -1) + 1);
    if (entry.seq !== null && entry.state !== "again") {
      this.#queue.push(entry);
      return;
    }
    this.#unplaced.set(`${entry.kind} ${entry.name}`, entry);
    this.#certainUntil = Math.min(this.#certainUntil, entry.seq ?? Infinity);
  }

  /** An entry that has no place in the order. */
  find({ kind, name }: EntryKey): Entry | undefined {
    return this.#unplaced.get(`${kind} ${name}`);
  }

  /** The next entry to hand out, or how many milliseconds to wait for the handler to ask for it. */
  next(isAsked: (entry: Entry) => boolean): Entry | number | undefined {
    const late = this.#passed.findIndex(isAsked);
    if (late >= 0) return this.#passed.splice(late, 1)[0];

    for (; this.#head < this.#queue.length; this.#head++) {
      const entry = this.#queue[this.#head] as Entry;
      if (isAsked(entry)) {
        this.#head++;
        this.#waitingSince = undefined;
        return entry;
      }
      if (this.#skipped.has(entry.name)) continue;
      if ((entry.seq as number) < this.#certainUntil) {
        this.#waitingSince ??= performance.now();
        const left = this.#waitingSince + PATIENCE_MS - performance.now();
        if (left > 0) return left;
        this.stopWaiting();
      }
      this.#passed.push(entry);
    }
    this.#queue = [];
    this.#head = 0;
    return undefined;
  }

  /** The handler has withdrawn this call, and will not ask for its entry. */
  skip(name: string): void {
    this.#skipped.add(name);
  }

  stopWaiting(): void {
    this.#certainUntil = -1;
  }
}
