import type { RunningStep } from "../queue/attempt.js";
import type { Entry, EntryKey, Wait, Write } from "./entry.js";
import type { WatchedStep } from "./live-attempt.js";
import type { EnclosingStep } from "./position.js";

/** How a call is taken back. */
export interface Undo {
  run(...args: never[]): unknown;
  /** For the step that runs it. */
  options: object;
  isTransaction?: boolean;
}

interface CallBase extends EntryKey {
  undo?: Undo;
  /** What the handler gets for a settled entry. If it throws, the handler gets that. */
  read(entry: Entry): unknown;
  /** Its failure has had all its tries, so another attempt would not help. */
  final?: boolean;
  /** The failures that what `read` gave reports, as a settled map does. */
  errorsIn?(value: unknown): unknown[];
}

/** Work that this process does: a step or a transaction. */
export interface Work extends CallBase, WatchedStep, RunningStep {
  kind: "step";
  /** Makes one try, after `tries` that failed. It never rejects. */
  run(tries: number): Promise<Finished>;
  /** Runs inside another step. It is stored, but has no place in the order: a replay skips both. */
  runInside(outer: EnclosingStep): Promise<unknown>;
  abort(reason: Error): void;
  /** Its function has taken the signal. */
  readonly heedsAbort: boolean;
}

/** Makes the row of a wait, or gives the failure that says why it cannot. */
export type Opener = (callSeq: number) => Promise<Finished | undefined>;

/** Something that ends in the database: a sleep, a signal, a question, a message or children. */
export interface Waiting extends CallBase {
  open: Wait | Opener;
  /** It is opened even if the handler ends without awaiting it, as for `ctx.start`. */
  detached?: boolean;
  /** Called when it has lost a `ctx.race`. */
  withdrawn?(): void;
  /** For children: whether the entry of this name holds all that the call asks for. */
  isSame?(entry: Entry): Promise<boolean>;
}

/** One use of `ctx` that the journal keeps. */
export type Call = Work | Waiting;

export interface Finished extends Write {
  /** The entry has its row already. Only `seq` may be unwritten. */
  stored?: boolean;
  /** The errors that a failure was made from. Only the run in which they were thrown has them. */
  originals?: object[];
}

export function isWork(call: Call): call is Work {
  return call.kind === "step";
}

/** The row that a call waits on. For a step between its tries, that is its failure. */
export function waitKeyOf(call: Call): EntryKey {
  return { kind: isWork(call) ? "failure" : call.kind, name: call.name };
}
