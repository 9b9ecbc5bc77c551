// The Merkle tree of RFC 9162, section 2.1. Hashes are SHA-256, in hexadecimal.
import { hash } from "node:crypto";

/** The leaves from `start` up to, but not including, `end`. */
export type Span = [start: number, end: number];

const HASH_BYTES = 32;
const node = Buffer.alloc(1 + 2 * HASH_BYTES, 1);

export const sha256 = (data: string | Buffer): string => hash("sha256", data);

function leafHash(leaf: Uint8Array): string {
  const prefixed = Buffer.allocUnsafe(1 + leaf.length);
  prefixed[0] = 0;
  prefixed.set(leaf, 1);
  return sha256(prefixed);
}

function nodeHash(left: string, right: string): string {
  node.write(left + right, 1, "hex");
  return sha256(node);
}

/** The root over complete subtrees that lie side by side, largest first. */
export function rootOf(peaks: string[]): string {
  return peaks.length === 0
    ? sha256("")
    : peaks.reduceRight((right, left) => nodeHash(left, right));
}

/** A tree that keeps only its peaks: the hashes of its largest complete subtrees. */
export class Tree {
  readonly peaks: string[];

  constructor(
    public size = 0,
    packedPeaks: Uint8Array = new Uint8Array(),
  ) {
    this.peaks = Buffer.from(packedPeaks).toString("hex").match(/.{64}/g) ?? [];
  }

  get packedPeaks(): Buffer {
    return Buffer.from(this.peaks.join(""), "hex");
  }

  /** `onSubtree` is called for each complete subtree that ends with this leaf. */
  append(leaf: Uint8Array, onSubtree?: (span: Span, hash: string) => void): void {
    const end = ++this.size;
    let peak = leafHash(leaf);
    for (let width = 1; ; width *= 2) {
      onSubtree?.([end - width, end], peak);
      if (end % (2 * width) !== 0) break;
      peak = nodeHash(this.peaks.pop() ?? peak, peak);
    }
    this.peaks.push(peak);
  }
}

function powerOfTwoUpTo(limit: number): number {
  let power = 1;
  while (power * 2 <= limit) power *= 2;
  return power;
}

/** The complete subtrees that make up a node of the tree, largest first. */
export function peakSpans([start, end]: Span): Span[] {
  if (start === end) return [];
  const middle = start + powerOfTwoUpTo(end - start);
  return [[start, middle], ...peakSpans([middle, end])];
}

/** The nodes whose hashes are a leaf's inclusion path within a node, from the leaf upwards. */
export function pathSpans(index: number, [start, end]: Span): Span[] {
  if (end - start <= 1) return [];
  const middle = start + powerOfTwoUpTo(end - start - 1);
  return index < middle
    ? [...pathSpans(index, [start, middle]), [middle, end]]
    : [...pathSpans(index, [middle, end]), [start, middle]];
}

/** The hash of the node `within`, by a leaf's path. Hashes for higher nodes are left unused. */
export function climb(leaf: Uint8Array, index: number, path: string[], within: Span): string {
  return pathSpans(index, within).reduce((below, [start], level) => {
    const sibling = path[level] ?? sha256("");
    return start < index ? nodeHash(sibling, below) : nodeHash(below, sibling);
  }, leafHash(leaf));
}
