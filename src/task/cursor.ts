import { LedgerError } from "../errors.js";
import { isTaskId } from "./id.js";
import type { Page } from "./task.js";

// Ids are ordered by time, so a cursor needs only the last id of a page.

/** The page holds only ids below this one. Lists run from the newest task to the oldest. */
export function decodeCursor(cursor: string | undefined): string {
  if (cursor === undefined) return "ffffffff-ffff-ffff-ffff-ffffffffffff";
  const id = Buffer.from(cursor, "base64url").toString();
  if (isTaskId(id)) return id;
  throw new LedgerError("invalid", "Invalid cursor. Pass the nextCursor of an earlier page.");
}

export function encodeCursor(id: string): string {
  return Buffer.from(id).toString("base64url");
}

/** `rows` holds one more than `size` when there is a next page. */
export function toPage<Item extends { id: string }>(rows: Item[], size: number): Page<Item> {
  const last = rows.length > size ? rows[size - 1] : undefined;
  if (!last) return { tasks: rows };
  return { tasks: rows.slice(0, size), nextCursor: encodeCursor(last.id) };
}
