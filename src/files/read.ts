// Reading a task's files, for its owner and for operators.
import type { Database } from "../db/database.js";
import { hintKey } from "../db/hints.js";
import { isOutage, LedgerError } from "../errors.js";
import { isTaskId } from "../task/id.js";
import { fileName, OUTPUT } from "./names.js";
import { findFile, type Reach, readBytes, type StoredFile } from "./store.js";
import { CHUNK_BYTES } from "./write.js";

/** An operator may read any task's files. */
export const ANY_TASK: Reach = { expired: true };

// Polling is the fallback: notifications can be lost, and do not work behind a pooler.
const POLL_MS = 500;

/** Another owner's file gives the same error as an unknown one. */
export async function openFile(
  db: Database,
  reach: Reach,
  taskId: string,
  name: string,
): Promise<StoredFile> {
  const valid = isTaskId(taskId) && fileName.safeParse(name).success;
  const file = valid && (await findFile(db, reach, { taskId, name }));
  if (file) return file;
  throw new LedgerError("not_found", "There is no such file, or its task has expired.");
}

/** Refuses an incomplete attachment, which could be taken for the whole. Partial output is fine. */
export function refusePart(file: StoredFile, following = false): void {
  if (file.whole || file.name === OUTPUT || (following && !file.taskFinished)) return;
  throw new LedgerError(
    "conflict",
    file.taskFinished
      ? "The task ended before this file was whole."
      : "This file is still being written. Ask again later.",
  );
}

/** Reads at its consumer's pace, and throws if the file is removed meanwhile. */
export async function* readRange(
  db: Database,
  file: StoredFile,
  from: number,
  to: number,
): AsyncGenerator<Uint8Array> {
  for (let at = from; at < to; at += CHUNK_BYTES) {
    const bytes = await readBytes(db, file, at, Math.min(CHUNK_BYTES, to - at));
    if (!bytes) throw new LedgerError("not_found", "The file was removed while it was being read.");
    yield bytes;
  }
}

export async function readAll(db: Database, file: StoredFile, from = 0): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  for await (const bytes of readRange(db, file, from, file.size)) pieces.push(bytes);
  return Buffer.concat(pieces);
}

/** The end of a task's output, and how many bytes come before it. */
export async function readOutputTail(
  db: Database,
  taskId: string,
  maxBytes: number,
): Promise<{ text: string; skipped: number }> {
  const file = await openFile(db, ANY_TASK, taskId, OUTPUT);
  const from = Math.max(file.size - maxBytes, 0);
  const bytes = await readAll(db, file, from);
  // The cut may fall inside a character.
  const first = Math.max(
    bytes.findIndex((byte) => byte >> 6 !== 0b10),
    0,
  );
  return { text: bytes.toString("utf8", first), skipped: from + first };
}

/** Reads a file as it grows. It returns only if the file became whole, and throws otherwise. */
export async function* followFile(
  db: Database,
  first: StoredFile,
  from: number,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const key = hintKey(first.taskId);
  let wake = (): void => {};
  const onHint = (keys: string[]): void => {
    if (keys.length === 0 || keys.includes(key)) wake();
  };
  const unlistens = (["written", "changed", "ended"] as const).map((kind) =>
    db.hints.on(kind, onHint),
  );
  const onAbort = (): void => wake();
  signal.addEventListener("abort", onAbort);
  let timer: NodeJS.Timeout | undefined;

  try {
    for (let at = from, { contentId } = first; ; ) {
      signal.throwIfAborted();
      clearTimeout(timer);
      // Created before the read, so that a notification during it is not missed.
      const news = new Promise<void>((resolve) => {
        wake = resolve;
        timer = setTimeout(resolve, POLL_MS);
      });
      try {
        const file = await openFile(db, ANY_TASK, first.taskId, first.name);
        contentId ??= file.contentId;
        if (file.contentId !== contentId)
          throw new LedgerError("conflict", "The file is being written again from its start.");
        refusePart(file, true);
        for await (const bytes of readRange(db, file, at, file.size)) {
          signal.throwIfAborted();
          yield bytes;
          at += bytes.length;
        }
        if (file.whole) return;
      } catch (error) {
        if (!isOutage(error)) throw error;
      }
      await news;
    }
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", onAbort);
    for (const unlisten of unlistens) unlisten();
  }
}
