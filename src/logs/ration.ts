import { DROPPED, type KeptLine, type NewLine } from "./store.js";

export const MAX_LINES = 1000;

/** Tells which of a task's lines are new, and which of those are still within its limit. */
export class Ration {
  dropped = 0;
  /** The position of the last line that was dropped outside a step. */
  droppedUntil: number[] | null = null;
  #kept = 0;
  readonly #seen = new Set<string>();

  constructor(earlier: KeptLine[]) {
    for (const { key, attempt, position, dropped } of earlier) {
      if (key === DROPPED) {
        this.dropped = dropped ?? 0;
        this.droppedUntil = position;
      } else {
        this.#kept++;
        this.#seen.add(key).add(`${attempt} at ${position}`);
      }
    }
  }

  /**
   * Within one attempt, a line at a known position is a replay even if its text differs, since it
   * may hold the time. Across attempts, the text must match too.
   */
  isReplay({ key, attempt, position }: NewLine): boolean {
    if (!position) return false;
    const [seq = 0, count = 0] = position;
    const [lastSeq = -1, lastCount = 0] = this.droppedUntil ?? [];
    if (seq < lastSeq || (seq === lastSeq && count <= lastCount)) return true;
    return this.#seen.has(key) || this.#seen.has(`${attempt} at ${position}`);
  }

  /** Counts a new line, and returns whether it is kept. */
  take({ position }: NewLine): boolean {
    if (this.#kept++ < MAX_LINES) return true;
    this.dropped++;
    this.droppedUntil = position ?? this.droppedUntil;
    return false;
  }
}
