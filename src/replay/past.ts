import type { Entry, EntryKey } from "./entry.js";

// What an entry weighs apart from its value, in memory and in the time to replay it.
const ENTRY_BYTES = 1024;

/** The kinds of entry that a call of any kind can leave. */
export const OF_ANY_CALL: readonly Entry["kind"][] = ["failure", "late", "began"];

/** Whether this run has made the call that an entry belongs to, and still waits for its outcome. */
export type Standing = "uncalled" | "pending" | "over";

/** An outcome that the handler has seen, or is to see next. */
export function isPlaced(entry: Entry): entry is Entry & { seq: number } {
  return entry.seq !== null && entry.state !== "again";
}

/** For sorting: an outcome goes by its `seq`, and a call with none just before the next outcome. */
function positionOf(entry: Entry): number {
  return isPlaced(entry) ? entry.seq : (entry.callSeq as number) - 0.5;
}

/** Most steps store no `callSeq`, since it equals their `seq`. */
const callSeqOf = ({ callSeq, seq }: Entry): number => callSeq ?? (seq as number);

const keyOf = ({ kind, name }: EntryKey): string => `${kind} ${name}`;

/** What earlier runs of a task have called and seen, in their order, and how far this run has got. */
export class Past {
  nextSeq = 0;
  bytes = 0;
  /** The entries that this run has skipped, until it reaches a later one. */
  skipped: Entry[] = [];
  /** The names of calls that this run may not pass over. */
  readonly required = new Set<string>();
  readonly #line: Entry[] = [];
  #head = 0;
  readonly #reopened: Entry[] = [];
  readonly #called = new Map<string, Entry>();
  readonly #unplaced = new Map<string, Entry>();
  /** Outcomes that were passed over, by name. The handler may yet ask for them. */
  readonly #passed = new Map<string, Entry>();

  constructor(
    entries: Entry[],
    private readonly standing: (entry: Entry) => Standing,
  ) {
    for (const entry of entries) {
      this.add(entry);
      // The others are early signals, answers given up front, and steps inside steps.
      if (isPlaced(entry) || typeof entry.callSeq === "number") {
        this.#line.push(entry);
        this.#called.set(keyOf(entry), entry);
      } else if (entry.state === "again" && entry.seq !== null) {
        this.#reopened.push(entry);
      }
    }
    this.#line.sort((a, b) => positionOf(a) - positionOf(b));
  }

  /** The entry that the replay is stuck at. Undefined once it has reached the end. */
  get expected(): Entry | undefined {
    return this.#line[this.#head];
  }

  /** The names of the calls that earlier runs made. */
  get names(): Set<string> {
    const entries = [...this.#called.values(), ...this.#unplaced.values()];
    // Anyone who may signal the task can store an early signal of any name.
    const isCall = (entry: Entry): boolean =>
      entry.kind !== "patch" && entry.kind !== "repeat" && this.knows(entry);
    return new Set(entries.filter(isCall).map(({ name }) => name));
  }

  /** Notes an entry that has been stored. */
  add(entry: Entry): void {
    this.bytes += ENTRY_BYTES + (entry.value?.length ?? 0);
    this.nextSeq = Math.max(this.nextSeq, (entry.seq ?? -1) + 1);
    if (!isPlaced(entry)) this.#unplaced.set(keyOf(entry), entry);
  }

  /** An entry that has no place in the order. */
  find(key: EntryKey): Entry | undefined {
    return this.#unplaced.size > 0 ? this.#unplaced.get(keyOf(key)) : undefined;
  }

  /** The entry of a call that an earlier run made, placed or not. */
  earlier(key: EntryKey): Entry | undefined {
    return this.#called.get(keyOf(key)) ?? this.find(key);
  }

  /** Whether an earlier run made this call. */
  knows({ kind, name }: EntryKey): boolean {
    const kinds = [kind, ...OF_ANY_CALL];
    if (kinds.some((each) => this.#called.has(keyOf({ kind: each, name })))) return true;
    return (
      kind === "step" && Boolean(this.find({ kind, name }) ?? this.find({ kind: "failure", name }))
    );
  }

  /** Whether an undo is owed for this call, though it ran in code that gave it none. */
  predatesUndo(key: EntryKey): boolean {
    const { name } = key;
    return (
      this.knows(key) &&
      !this.earlier({ kind: "began", name }) &&
      !this.find({ kind: "final", name })
    );
  }

  /** Moves on as far as the run's calls allow, and returns the next outcome that it waits for. */
  next(called: Iterable<{ call: EntryKey }>): Entry | undefined {
    let first: Entry | undefined;
    for (const { call } of this.#passed.size > 0 ? called : []) {
      const entry = this.#passed.get(call.name);
      if (
        entry &&
        this.standing(entry) === "pending" &&
        !(first && positionOf(first) < positionOf(entry))
      )
        first = entry;
    }
    if (first) return first;
    for (let entry = this.expected; entry; entry = this.expected) {
      const standing = this.standing(entry);
      if (standing === "uncalled") break;
      this.#head++;
      this.reached(callSeqOf(entry));
      if (standing === "pending" && isPlaced(entry)) return entry;
    }
    return undefined;
  }

  /** The run has reached a call that was made at this place, so earlier skips are no divergence. */
  reached(callSeq: number): void {
    if (this.skipped.length > 0)
      this.skipped = this.skipped.filter((entry) => callSeqOf(entry) > callSeq);
  }

  passOver(excused: boolean): void {
    const entry = this.#line[this.#head++] as Entry;
    if (isPlaced(entry)) this.#passed.set(entry.name, entry);
    if (!excused) this.skipped.push(entry);
  }

  /** The first entry from the place `seq` on that the run has not called, and that it must. */
  unreachedFrom(seq: number): Entry | undefined {
    for (let index = this.#head; index < this.#line.length; index++) {
      const entry = this.#line[index] as Entry;
      if (!entry.optional && this.#liesAhead(entry, seq)) return entry;
    }
    return undefined;
  }

  /** Whether earlier runs went on from the point that this run has reached. */
  goesOnFrom(seq: number): boolean {
    return (
      this.#line.some((entry) => !entry.optional && this.#liesAhead(entry, seq)) ||
      this.#hasOptionalAhead(seq) ||
      this.#reopened.some(
        (entry) => (entry.seq as number) >= seq && this.standing(entry) === "uncalled",
      )
    );
  }

  /** After `proceed`, new entries get places behind the old ones, wherever they stand in the code. */
  #hasOptionalAhead(seq: number): boolean {
    const end = (this.#line.findLast((entry) => entry.optional && isPlaced(entry))?.seq ?? -1) + 1;
    const over = this.#line.filter((entry) => this.standing(entry) === "over");
    const reached = over.reduce((most, entry) => {
      const place = entry.optional && isPlaced(entry) ? entry.seq + 1 : callSeqOf(entry);
      return place <= end ? Math.max(most, place) : most;
    }, 0);
    return this.#line.some(
      (entry) =>
        entry.optional &&
        this.#liesAhead(entry, reached) &&
        // An open wait that the task has left behind has had no effect.
        !(seq > end && !isPlaced(entry) && entry.kind !== "children" && entry.kind !== "step"),
    );
  }

  #liesAhead(entry: Entry, seq: number): boolean {
    return positionOf(entry) >= seq - 0.5 && this.standing(entry) === "uncalled";
  }
}
