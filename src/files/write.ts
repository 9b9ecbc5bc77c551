// What a worker stores for `ctx.attach` and `ctx.emit`. A function here returns undefined if the
// lease is lost or the row is locked.

import { and, eq, not } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskFiles } from "../db/schema/index.js";
import type { Lease } from "../queue/store.js";

/** Large enough that a statement's own cost is small beside it. */
export const CHUNK_BYTES = 512 * 2 ** 10;

type BegunFile = Pick<typeof taskFiles.$inferSelect, "contentId" | "mimeType" | "size" | "whole">;

/** Emitted text, with where in its handler it came from. */
export interface Piece {
  bytes: Uint8Array;
  step?: string;
  seq?: number;
  count?: number;
}

export async function beginFile(
  db: Database,
  { id, worker, token }: Lease,
  name: string,
  mimeType: string,
): Promise<BegunFile | undefined> {
  const [file] = await db.query<BegunFile>(
    "select content_id, mime_type, size, whole from taskledger._begin_file($1, $2, $3, $4, $5)",
    [id, worker, token, name, mimeType],
  );
  return file;
}

/** Returns false if the file has been replaced or removed. */
export async function appendChunk(
  db: Database,
  taskId: string,
  chunk: { contentId: string; at: number; bytes: Uint8Array; last: boolean },
): Promise<boolean> {
  const params = [chunk.contentId, chunk.at, chunk.bytes, chunk.last];
  const stored = await db.value<boolean>("taskledger._append_chunk($1, $2, $3, $4)", params);
  db.hints.send("written", [taskId]);
  return stored;
}

export async function dropPartialFile(db: Database, contentId: string): Promise<void> {
  await db.run(
    build.delete(taskFiles).where(and(eq(taskFiles.contentId, contentId), not(taskFiles.whole))),
  );
}

/** For each `seq`, the highest `count` that the output holds. */
export async function readEmitted(
  db: Database,
  { id, worker, token }: Lease,
): Promise<Map<number, number> | undefined> {
  const pairs = await db.value<[number, number][] | null>("taskledger._emitted($1, $2, $3)", [
    id,
    worker,
    token,
  ]);
  return pairs ? new Map(pairs) : undefined;
}

/** Stores all of the pieces, or none and returns false if the output would pass `maxSize`. */
export async function appendOutput(
  db: Database,
  { id, worker, token }: Lease,
  write: { id: string; pieces: Piece[]; maxSize: number },
): Promise<boolean | undefined> {
  const bytes = Buffer.concat(write.pieces.map((piece) => piece.bytes));
  const stored = await db.value<boolean | null>(
    "taskledger._append_output($1, $2, $3, $4, $5, $6::text::json, $7)",
    [id, worker, token, write.id, bytes, JSON.stringify(chunksOf(write.pieces)), write.maxSize],
  );
  if (stored) db.hints.send("written", [id]);
  return stored ?? undefined;
}

/** Adjacent pieces with the same step and `seq` share a row, and a long piece takes several. */
function chunksOf(pieces: Piece[]): object[] {
  const chunks: (Omit<Piece, "bytes"> & { at: number; length: number })[] = [];
  let at = 0;
  for (const { bytes, ...position } of pieces) {
    for (let left = bytes.length; left > 0; left -= CHUNK_BYTES) {
      const length = Math.min(left, CHUNK_BYTES);
      const last = chunks.at(-1);
      const neighbour = last && last.step === position.step && last.seq === position.seq;
      if (neighbour && last.length + length <= CHUNK_BYTES)
        Object.assign(last, position, { length: last.length + length });
      else chunks.push({ ...position, at, length });
      at += length;
    }
  }
  return chunks;
}
