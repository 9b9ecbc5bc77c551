import { randomBytes } from "node:crypto";
import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { formatCheckpoint } from "./checkpoint.js";
import { type IdRange, readEvents, readPayloads, type StoredEvent } from "./events.js";
import {
  closingLeaf,
  type End,
  hashPayload,
  hashPersonal,
  KIND,
  kindOf,
  leafOf,
  NO_PAYLOAD,
  SALT_BYTES,
} from "./leaf.js";
import { between, without } from "./ranges.js";
import {
  appendSeal,
  countEarlier,
  type Horizon,
  hasWriters,
  readHead,
  readHorizon,
  type SealHead,
} from "./seals.js";
import { Tree } from "./tree.js";

// Waits for open transactions: enough for the queue's own, without stalling on a long one.
const WRITER_WAITS_MS = [5, 20, 75, 200];
// Keeps a round under a second or so, since a process that is stopping waits for it.
const SEALS_PER_ROUND = 20;
const PATIENCE_MS = 30_000;
// Each seal has a fixed cost of about 700 bytes, which a shorter interval would pay more often.
const INTERVAL_MS = 2000;
const LOG_EVERY_MS = 60_000;
// How many items are hashed before yielding: a fraction of a millisecond of work.
const SLICE = 50;

/** Seals the history, and logs a checkpoint now and then. Any number may run at once. */
export function startSealer(db: Database, log: Log): Periodic {
  let logged = { size: 0, at: 0 };
  return new Periodic(INTERVAL_MS, log, async () => {
    const { head, outcome } = await sealRound(db);
    if (head.size !== logged.size && Date.now() - logged.at >= LOG_EVERY_MS) {
      logged = { size: head.size, at: Date.now() };
      log.info({ checkpoint: formatCheckpoint(head) }, "history sealed");
    }
    return outcome === "more" ? 0 : undefined;
  });
}

interface Round {
  head: SealHead;
  /** "blocked" means that another sealer, a prune or an erasure was at work. */
  outcome: "done" | "more" | "blocked";
}

/** Seals events that were committed when it began. Any number of processes may do so at once. */
export async function sealRound(db: Database): Promise<Round> {
  const horizon = await readHorizon(db);
  const settled = horizon !== undefined && (await outwaitWriters(db, horizon));
  let head = await readHead(db.query);
  if (!horizon) return { head, outcome: "blocked" };

  for (let count = 0; count < SEALS_PER_ROUND; count++) {
    const wanted = between(head.open, 1, horizon.issued);
    const events = wanted.length > 0 ? await readEvents(db.query, wanted) : [];
    // Once the writers have ended, an id with no event was rolled back, and is closed for good.
    const closed: IdRange[] = settled
      ? between(wanted, 1, events.at(-1)?.id ?? horizon.issued)
      : events.map(({ id }) => [id, id]);
    if (closed.length === 0) return { head, outcome: "done" };

    const closing = { at: horizon.at, issued: horizon.issued, open: without(head.open, closed) };
    const { leaves, saltKeys, salts } = await hashEvents(db, events);
    const tree = new Tree(head.size, head.peaks);
    await inSlices([...leaves, closingLeaf(closing)], (leaf) => tree.append(leaf));
    const next = { ...closing, size: tree.size, peaks: tree.packedPeaks };
    const seal = { ...next, position: head.size, leaves: Buffer.concat(leaves), salts };
    if (!(await appendSeal(db, seal, saltKeys))) return { head, outcome: "blocked" };
    head = next;
  }
  return { head, outcome: "more" };
}

/** Returns once everything that was committed before the call is sealed. */
export async function sealCommitted(db: Database): Promise<SealHead> {
  for (let [size, since] = [0, Date.now()]; Date.now() - since < PATIENCE_MS; ) {
    const { head, outcome } = await sealRound(db);
    if (outcome === "done") return head;
    if (head.size > size) [size, since] = [head.size, Date.now()];
    if (outcome === "blocked") await delay(50);
  }
  throw new LedgerError(
    "conflict",
    "A prune or an erasure is at work, and nothing can be sealed until it ends. Try again then.",
  );
}

async function outwaitWriters(db: Database, horizon: Horizon): Promise<boolean> {
  if (horizon.writers.length === 0) return true;
  for (const ms of WRITER_WAITS_MS) {
    await delay(ms);
    if (!(await hasWriters(db, horizon))) return true;
  }
  return false;
}

async function hashEvents(
  db: Database,
  events: StoredEvent[],
): Promise<{ leaves: Buffer[]; saltKeys: number[]; salts: Buffer }> {
  const saltKeys: number[] = [];
  const finals: { event: StoredEvent; salt: number; end: End }[] = [];
  const parts = events.map((event) => {
    const salt = saltKeys.push(event.id) - 1;
    if (kindOf(event) !== KIND.final) return { event, salt, end: undefined };
    const end = { earlier: 0, payload: NO_PAYLOAD };
    finals.push({ event, salt: saltKeys.push(-event.id) - 1, end });
    return { event, salt, end };
  });
  const salts = randomBytes(saltKeys.length * SALT_BYTES);
  const digits = salts.toString("hex");
  const saltAt = (n: number): string => digits.slice(2 * SALT_BYTES * n, 2 * SALT_BYTES * (n + 1));

  const counts = await countEarlier(
    db,
    finals.map(({ event }) => event),
  );
  for (const [n, { end }] of finals.entries()) end.earlier = counts[n] ?? 0;
  const finalOf = new Map(finals.map((final) => [final.event.taskId as string, final]));
  for await (const tasks of readPayloads(db.query, [...finalOf.keys()])) {
    await inSlices(tasks, (task) => {
      const final = finalOf.get(task.id);
      if (final) final.end.payload = hashPayload(saltAt(final.salt), task);
    });
  }

  const leaves: Buffer[] = [];
  await inSlices(parts, ({ event, salt, end }) =>
    leaves.push(leafOf(event, hashPersonal(saltAt(salt), event), end)),
  );
  return { leaves, saltKeys, salts };
}

/** Yields to the event loop between slices, so that hashing a page does not hold up the worker. */
async function inSlices<Item>(items: Item[], hash: (item: Item) => void): Promise<void> {
  for (const [index, item] of items.entries()) {
    if (index % SLICE === SLICE - 1) await nextTurn();
    hash(item);
  }
}
