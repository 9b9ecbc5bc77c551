import type { Run } from "./run.js";
import { enclosingStep } from "./step.js";

/**
 * Where in its handler a call without a name was made. A step's function is never replayed, so
 * what it does is always new. Outside steps, `seq` is the place of the last outcome that the handler
 * got, and `count` numbers the calls since then from 1. Both are the same in every replay.
 */
export type Position =
  | { step: string; seq?: undefined; count?: undefined }
  | { step?: undefined; seq: number; count: number };

/** Counts one kind of call, so that adding calls of another kind moves none of these. */
export class Positions {
  #last = { seq: -1, count: 0 };

  constructor(private readonly run: Run) {}

  next(): Position {
    const step = enclosingStep(this.run);
    if (step) return { step: step.name };
    const seq = this.run.lastSeq;
    this.#last = { seq, count: seq === this.#last.seq ? this.#last.count + 1 : 1 };
    return this.#last;
  }
}
