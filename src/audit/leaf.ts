// What a leaf of the tree holds. docs/audit-format.md is the reference, and it must never change:
// checkpoints are kept for years.
import type { Payload, StoredEvent } from "./events.js";
import type { Seal, SealHead } from "./seals.js";
import { sha256 } from "./tree.js";

/** A leaf's first byte. A "record" is a prune or an erasure, which nothing may remove. */
export const KIND = { seal: 0, event: 1, final: 2, record: 3 } as const;

export interface Leaf {
  kind: number;
  id: number;
  at: number;
  taskId: string | null;
  facts: string;
  personal: string;
  end?: End;
}

/** What a final event adds: a count of its task's earlier events, and its payload's hash. */
export interface End {
  earlier: number;
  payload: string;
}

/** A leaf as a seal stores it. A salt is undefined once it is destroyed. */
export interface SealedLeaf extends Leaf {
  bytes: Buffer;
  salt: string | undefined;
  payloadSalt: string | undefined;
}

export const SALT_BYTES = 16;
/** The payload hash of a task that was removed before it was sealed. */
export const NO_PAYLOAD = "0".repeat(64);
const ZEROS = "0".repeat(32);
const EVENT_BYTES = 97;
const FINAL_BYTES = EVENT_BYTES + 36;

export function kindOf({ event, taskId }: StoredEvent): number {
  if (event === "pruned" || event === "erased") return KIND.record;
  const final = event === "completed" || event === "failed" || event === "cancelled";
  return final && taskId !== null ? KIND.final : KIND.event;
}

// A cache: nearly every event has the same facts as the previous one with its name.
const lastFacts = new Map<string, { facts: unknown[]; hash: string }>();

export function hashFacts({ event, status, attempt, tool, dbUser, taskId }: StoredEvent): string {
  const facts = [event, status, attempt, tool, dbUser, taskId !== null];
  const last = lastFacts.get(event);
  if (last?.facts.every((fact, n) => fact === facts[n])) return last.hash;
  if (lastFacts.size > 100) lastFacts.clear();
  const hash = sha256(JSON.stringify(facts));
  lastFacts.set(event, { facts, hash });
  return hash;
}

export function hashPersonal(salt: string, { owner, actor, message, detail }: StoredEvent): string {
  return sha256(JSON.stringify([salt, owner, actor, message, detail]));
}

export function hashPayload(salt: string, task: Payload): string {
  return sha256(JSON.stringify([salt, task.status, task.arguments, task.result, task.error]));
}

export function leafOf(event: StoredEvent, personal: string, end: End | undefined): Buffer {
  const bytes = Buffer.allocUnsafe(end ? FINAL_BYTES : EVENT_BYTES);
  bytes[0] = kindOf(event);
  writeInt64(bytes, event.id, 1);
  writeInt64(bytes, event.at, 9);
  const task = event.taskId?.replaceAll("-", "") ?? ZEROS;
  const ending = end ? `00000000${end.payload}` : "";
  // One write, since each costs about as much as a hash.
  bytes.write(task + hashFacts(event) + personal + ending, 17, "hex");
  if (end) bytes.writeUInt32BE(end.earlier, EVENT_BYTES);
  return bytes;
}

function writeInt64(bytes: Buffer, value: number, offset: number): void {
  bytes.writeInt32BE(Math.floor(value / 2 ** 32), offset);
  bytes.writeUInt32BE(value >>> 0, offset + 4);
}

/** The last leaf of each seal. It commits to the ids that can never be sealed afterwards. */
export function closingLeaf({ at, issued, open }: Omit<SealHead, "size" | "peaks">): Buffer {
  return Buffer.concat([Buffer.of(KIND.seal), Buffer.from(JSON.stringify([at, issued, open]))]);
}

/** The leaves of a seal's events. It stops at malformed bytes, which then fail the hash check. */
export function leavesIn(seal: Seal): SealedLeaf[] {
  const [packed, salts] = [Buffer.from(seal.leaves), Buffer.from(seal.salts)];
  const leaves: SealedLeaf[] = [];
  let saltEnd = 0;
  const nextSalt = (): string | undefined => {
    saltEnd += SALT_BYTES;
    const salt = salts.toString("hex", saltEnd - SALT_BYTES, saltEnd);
    return salt === ZEROS ? undefined : salt;
  };

  for (let start = 0; start < packed.length; ) {
    const kind = packed[start] as number;
    const final = kind === KIND.final;
    const length = final ? FINAL_BYTES : EVENT_BYTES;
    if (kind === KIND.seal || start + length > packed.length) break;
    const bytes = packed.subarray(start, start + length);
    const task = bytes.toString("hex", 17, 33);
    leaves.push({
      bytes,
      kind,
      id: Number(bytes.readBigInt64BE(1)),
      at: Number(bytes.readBigInt64BE(9)),
      taskId: task === ZEROS ? null : task.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
      facts: bytes.toString("hex", 33, 65),
      personal: bytes.toString("hex", 65, 97),
      salt: nextSalt(),
      payloadSalt: final ? nextSalt() : undefined,
      ...(final && {
        end: { earlier: bytes.readUInt32BE(97), payload: bytes.toString("hex", 101) },
      }),
    });
    start += length;
  }
  return leaves;
}
