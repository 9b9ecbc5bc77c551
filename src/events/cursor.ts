// Event ids commit out of order, so a position in the history is a set of ids, not one number. A
// cursor holds no transaction id, so it survives a dump and restore.
import type { IdRange } from "../audit/events.js";
import { between } from "../audit/ranges.js";
import { LedgerError } from "../errors.js";

export interface Cursor {
  /** The newest row that was seen. Every later one is unread. */
  top: number;
  /** That row's time, which shows whether this is still the same history. */
  at: number;
  /** The ids up to `top` that are unread. */
  open: IdRange[];
}

/** Each bound of a range is given as the distance from the one before. */
export function formatCursor({ top, at, open }: Cursor): string {
  const steps = open.flat().map((id, n, all) => id - (all[n - 1] ?? 0));
  return [top, at, ...steps].map((number) => number.toString(36)).join(".");
}

export function parseCursor(text: string): Cursor {
  const [top = 0, at = 0, ...steps] = text.split(".").map((part) => Number.parseInt(part, 36));
  const open: IdRange[] = [];
  let last = 0;
  for (let n = 0; n < steps.length; n += 2) {
    const first = last + Math.max(steps[n] as number, 1);
    last = first + (steps[n + 1] ?? 0);
    open.push([first, last]);
  }
  const cursor = { top, at, open };
  if (
    /^[\da-z]{1,10}(\.[\da-z]{1,10})+$/.test(text) &&
    last <= top &&
    formatCursor(cursor) === text
  )
    return cursor;
  throw new LedgerError(
    "invalid",
    "The cursor is not one that this server gave. Send null to start from now.",
  );
}

/** The same cursor, with every id from `first` on marked unread again. */
export function reopen(cursor: Cursor, first: number | undefined): Cursor {
  if (first === undefined || first > cursor.top) return cursor;
  return { ...cursor, open: [...between(cursor.open, 1, first - 1), [first, cursor.top]] };
}
