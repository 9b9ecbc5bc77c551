import { LedgerError } from "../errors.js";
import { peakSpans, rootOf, Tree } from "./tree.js";

const LINE = /^taskledger-1:(\d{1,15}):([\da-f]{64}):([\w-]*)$/;

/**
 * The size and root of RFC 9162, and then the peaks. With those, a proof that is made later can be
 * checked against this line, and a damaged copy is told apart from a changed history.
 */
export function formatCheckpoint({ size, peaks }: { size: number; peaks: Uint8Array }): string {
  const root = rootOf(new Tree(size, peaks).peaks);
  return `taskledger-1:${size}:${root}:${Buffer.from(peaks).toString("base64url")}`;
}

export function parseCheckpoint(given: string): Tree {
  const line = given.trim();
  const [, size, , peaks = ""] = LINE.exec(line) ?? [];
  if (!size) {
    throw new LedgerError(
      "invalid",
      "The checkpoint is malformed. Give the whole line that `taskledger audit checkpoint` printed, which starts with taskledger-1:",
    );
  }
  const tree = new Tree(Number(size), Buffer.from(peaks, "base64url"));
  const whole = tree.peaks.length === peakSpans([0, tree.size]).length;
  if (!whole || formatCheckpoint({ size: tree.size, peaks: tree.packedPeaks }) !== line) {
    throw new LedgerError(
      "invalid",
      "The checkpoint is malformed: its parts do not agree, so it was cut short or mistyped. Copy the line again.",
    );
  }
  return tree;
}
