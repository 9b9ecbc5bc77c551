// What the console and the CLI say about a bulk change.
import { countOf } from "./count.js";

export const BULK_ACTIONS = ["cancel", "retry", "resume", "proceed"] as const;
export type BulkAction = (typeof BULK_ACTIONS)[number];

export const VERBS: Record<BulkAction, { verb: string; done: string }> = {
  cancel: { verb: "Cancel", done: "Cancelled" },
  retry: { verb: "Retry", done: "Retried" },
  resume: { verb: "Resume", done: "Resumed" },
  proceed: { verb: "Proceed with", done: "Proceeded with" },
};

/** Why a task is not changed. Each follows a number. Most come from `taskledger._sort_out`. */
const REASONS = {
  succeeded: "succeeded (to take such tasks, filter by the status completed)",
  cancelled: "cancelled (to take such tasks, filter by the status cancelled)",
  unfinished: "unfinished",
  retried: "already retried or resumed",
  withParent: "called by a task that is counted here, which runs its children itself",
  parentRetried: "called by a task that is already retried or resumed",
  undone: "with an undo, which only a retry can run again",
  notResumable: "not resumable, since the task or its parent went on from the failure",
  closedUndo: "an undo that has succeeded or was given up",
  noWorker: "of a tool that no worker runs",
  alreadyCancelled: "already cancelled",
  finished: "already finished",
  undo: "part of an undo, which is never cancelled in bulk",
  notDiverged: "not diverged",
  partOfId: "found only by part of the id",
  noLongerMatches: "no longer matching the filter",
  equalTask: "refused, since an equal task is unfinished",
  refused: "refused (try one by itself to see why)",
};

export type Reason = keyof typeof REASONS;
export type Tally<Key extends string> = Partial<Record<Key, number>>;

/** What a bulk change would do. */
export interface Counts {
  count: number;
  /** `count` by status. Error results and failed undos are counted separately. */
  byStatus: Tally<string>;
  leftOut: Tally<Reason>;
  /** Descendants that a cancel takes along. They are not in `count`. */
  children: number;
  /** Undos that a cancel starts. */
  undos: number;
  /** Of the tasks that a cancel counts, those for which a parent waits. */
  awaited: number;
}

/** What all the calls with one selection have done. */
export interface Outcome {
  count: number;
  /** The part of `count` that other calls with this selection have changed. */
  byOtherCalls: number;
  /** Tasks that were counted, and then not changed. */
  skipped: Tally<Reason>;
  /** The ids of the first tasks that were refused. */
  refused: string[];
}

export function sumOf(tally: Tally<string>): number {
  return Object.values(tally).reduce((sum: number, count = 0) => sum + count, 0);
}

/** Each reason that has any tasks, with their number. */
export function reasonsIn(tally: Tally<Reason>): [count: string, why: string][] {
  return Object.entries(REASONS).flatMap(([reason, why]) => {
    const count = tally[reason as Reason];
    return count ? [[count.toLocaleString("en"), why]] : [];
  });
}

const NOUNS = ["error result", "failed undo"];

/** Each status among the counted tasks, with its count as text. */
export function statusesIn({ byStatus }: Counts): [status: string, text: string][] {
  return Object.entries(byStatus).map(([status, count = 0]) => [
    status,
    NOUNS.includes(status) ? countOf(count, status) : `${count.toLocaleString("en")} ${status}`,
  ]);
}

/** Sentences on the effects that the action's name does not imply. */
export function sideEffects({ byStatus, children, undos, awaited }: Counts): string[] {
  return [
    "failed undo" in byStatus &&
      "A failed undo tries again to undo the steps that were not undone.",
    children > 0 && `This also cancels ${countOf(children, "unfinished child task")}.`,
    undos > 0 && `It undoes the steps of ${countOf(undos, "task")}.`,
    awaited > 0 &&
      `A parent waits for ${awaited.toLocaleString("en")} of them. It gets a failure, and may then fail and cancel its other children.`,
  ].filter((sentence) => sentence !== false);
}

/** "Resumed 3,000 tasks." */
export function headline(action: BulkAction, outcome: Outcome): string {
  const { count, byOtherCalls, skipped } = outcome;
  const counted = count + sumOf(skipped);
  const part = count < counted ? `${count.toLocaleString("en")} of ` : "";
  const done = `${VERBS[action].done} ${part}${countOf(counted, "task")}.`;
  if (byOtherCalls === 0) return done;
  return `${done} This was confirmed more than once, and no task was changed twice.`;
}
