import type { Failures, Verdict } from "./blame.js";
import { isWork } from "./call.js";
import type { Ending } from "./divergence.js";
import type { Write } from "./entry.js";
import type { Past } from "./past.js";
import type { Slot, Slots } from "./slots.js";

/** How many outcomes the handler has got: in all, and up to the last of a wait. */
interface Seen {
  readonly outcomes: number;
  readonly untilWait: number;
}

/** What becomes of the calls that are pending when a handler ends. */
export class Closing {
  /** Set once nothing is pending. */
  verdict: Verdict | undefined;
  /** An awaited step that was called before this many outcomes has lost a race. */
  #lostBefore: number | undefined;

  constructor(
    readonly ending: Ending,
    private readonly slots: Slots,
    private readonly failures: Failures,
    private readonly seen: Seen,
  ) {}

  /** Call it once the handler's other branches have had their turn. */
  begin(past: Past): void {
    if (this.#lostBefore !== undefined) return;
    const { how, thrown } = this.ending;
    if (how !== "returned") this.#takeBackCalls(past);
    // One failure ends a Promise.all, whose other steps are still worth having.
    const byFailure = how !== "returned" && this.failures.explain(thrown);
    this.#lostBefore = byFailure ? this.seen.untilWait : this.seen.outcomes;
  }

  /** The steps that it waits for may as well have lost a race, and never end. */
  giveUp(): void {
    this.#lostBefore = this.seen.outcomes;
  }

  get losers(): Slot[] {
    return this.slots.pending.filter(({ call, interest, after }) =>
      isWork(call) ? interest.awaited && after < (this.#lostBefore ?? 0) : !call.detached,
    );
  }

  /** Only a step's next try is waited for, and not after a failure. */
  dropWaits(): void {
    for (const slot of this.slots.in.waiting)
      if (this.ending.how !== "returned" || !isWork(slot.call)) this.slots.move(slot, "dropped");
  }

  /** Sets the verdict, and returns what must be stored before it is acted on. */
  judge(): Write[] {
    const { how, thrown } = this.ending;
    const { writes, ...verdict } =
      how === "returned" ? { writes: [], final: false } : this.failures.judge(thrown);
    this.verdict = verdict;
    return writes;
  }

  /**
   * A limiter calls its next step when one fails, just before that failure ends the handler. Such
   * a call has not begun, and need not, so it does not count as having followed the failure.
   */
  #takeBackCalls(past: Past): void {
    const last = [...this.slots.in.called].filter(({ after }) => after === this.seen.outcomes);
    const areSpare = last.every(
      ({ call, interest }) =>
        interest.awaited &&
        !interest.isDeliberate &&
        (isWork(call) || !call.detached) &&
        !past.knows(call),
    );
    if (areSpare && this.failures.takeBack(last.map(({ call }) => call.name)))
      for (const slot of last) this.slots.move(slot, "dropped");
  }
}
