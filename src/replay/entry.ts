import type { taskSteps } from "../db/schema/index.js";

type Row = typeof taskSteps.$inferSelect;

export interface EntryKey {
  kind: Row["kind"];
  name: string;
}

/** A row of a journal. sql/tables/task_steps.sql describes the columns. */
export interface Entry
  extends EntryKey,
    Pick<Row, "state" | "seq">,
    Partial<Pick<Row, "tries" | "approvers" | "callSeq" | "optional" | "nextCalls" | "namesakes">> {
  /** JSON text. Null stands for `undefined`. */
  value: string | null;
  /** Who answered or signalled. */
  by?: string | null;
  /** What a call of children asked for. Release 0.2.0 stored no `digest`. */
  asked?: { tool: string; mode: string; count: number; digest?: string } | null;
}

export function decode({ value }: Entry): unknown {
  return value === null ? undefined : JSON.parse(value);
}

/** An entry as a worker stores it. A stored step or wait keeps its value. */
export interface Write extends Entry {
  inside?: string;
  tokens?: { inputTokens?: number; outputTokens?: number };
  /** When the try began, by this process's monotonic clock. */
  startedAt?: number;
  failure?: {
    /** For operators. */
    message?: string;
    /** It ended the task. */
    blamed?: true;
    /** The handler threw it, or an error that it caused. */
    thrown?: true;
    /** The pause before the next try: exactly `afterMs`, or a backoff that starts at `backoffMs`. */
    afterMs?: number;
    backoffMs?: number;
  };
}

export interface Wait extends EntryKey {
  /** For the task's status message. */
  message: string;
  /** The length of a sleep, or the time-out of another wait. */
  ms?: number;
  /** The JSON text of a question. */
  request?: string;
  approvers?: string;
  /** A signal that is sent with this key ends the wait too. */
  key?: string;
}

export interface WaitRequest {
  /** The first `receive` among them takes the next message. */
  open: EntryKey[];
  /** The waits that may have no row yet. */
  opened: (Wait & { callSeq: number })[];
  withdrawn: EntryKey[];
  nextSeq: number;
  /** Whether to give the lease up if nothing has settled. */
  park: boolean;
}

export interface WaitReply {
  settled: Entry[];
  parked: boolean;
  /** The time until the earliest open wait is due. */
  nextMs: number | null;
}
