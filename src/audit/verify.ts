// Verifies the history in one pass over the seals. Each seal covers some event ids, and those
// events must match its leaves exactly. So every event is read once, in constant memory.
import { z } from "zod";
import type { Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import { formatCheckpoint } from "./checkpoint.js";
import { compareEvents, comparePayloads, type Pair } from "./compare.js";
import { erasedBy, isBlank } from "./erasures.js";
import {
  type IdRange,
  type LinkedEvent,
  measureHistory,
  readEvents,
  type StoredEvent,
} from "./events.js";
import { type Findings, nameOf } from "./findings.js";
import { closingLeaf, leavesIn, type SealedLeaf } from "./leaf.js";
import { PruneCheck, pruneOf, type Sighting } from "./prunes.js";
import { between, includes, without } from "./ranges.js";
import { NO_SEAL, readSeals, type Seal, type SealHead } from "./seals.js";
import { Tree } from "./tree.js";

/** Counts of events. `sealed` includes those that were pruned or erased afterwards. */
export interface Verified {
  sealed: number;
  /** Those that the checkpoint covers. */
  covered: number;
  unsealed: number;
  pruned: number;
  erased: number;
  /** The tree that was checked, as a line for the next audit. */
  next: string;
}

const MAX_ID = Number.MAX_SAFE_INTEGER;
const idRanges = z.array(z.tuple([z.int(), z.int()]));

/** Checks the whole history as of one moment, and writes nothing. */
export async function verifyHistory(
  db: Database,
  checkpoint: Tree | undefined,
  findings: Findings,
): Promise<Verified> {
  let verified: Verified | undefined;
  await db.transaction(async (query, script) => {
    // No function, operator or row policy that the database's owner made may take part.
    await script(`set transaction isolation level repeatable read, read only;
      set local search_path = pg_catalog; set local row_security = off; set local jit = off`);
    const prunes = await PruneCheck.open(query, findings);
    const history = await measureHistory(query);
    verified = await new Pass(query, checkpoint, findings, prunes, history).run();
  });
  return verified as Verified;
}

class Pass {
  readonly #counts = { sealed: 0, covered: 0, unsealed: 0, erased: 0 };
  #head = NO_SEAL;
  /** The seal that the checkpoint ends with, once it is found. */
  #kept: SealHead | undefined;
  #firstIssued: number | undefined;
  #seen = 0;

  constructor(
    private readonly query: Query,
    private readonly checkpoint: Tree | undefined,
    private readonly findings: Findings,
    private readonly prunes: PruneCheck,
    private readonly history: { events: number; issued: number },
  ) {
    if (checkpoint?.size === 0) this.#kept = NO_SEAL;
  }

  async run(): Promise<Verified> {
    const { query, checkpoint, findings, history } = this;
    for (let seals = await readSeals(query, -MAX_ID); seals.length > 0; ) {
      await this.#checkPage(seals);
      seals = await readSeals(query, (seals.at(-1) as Seal).position + 1);
    }
    if (checkpoint && !this.#kept) {
      findings.problem(
        this.#head.size < checkpoint.size
          ? `the tree has ${this.#head.size} leaves, and had ${checkpoint.size} at the checkpoint: seals were removed, or this is another database or an older copy`
          : "the tree does not match the checkpoint: it was rebuilt, or this is another database",
      );
    }

    this.#kept ??= this.#head;
    const unsealed = between(this.#head.open, 1, history.issued);
    for await (const events of this.#read(unsealed)) this.#counts.unsealed += events.length;
    const neverIssued: IdRange[] = [[-MAX_ID, 0], ...without(this.#head.open, unsealed)];
    for await (const events of this.#read(neverIssued))
      for (const event of events) findings.problem(`${nameOf(event)} was slipped in`);
    if (this.#seen < history.events)
      findings.problem(
        `${history.events - this.#seen} events were slipped in, with impossible ids`,
      );
    return { ...this.#counts, pruned: this.prunes.pruned, next: formatCheckpoint(this.#head) };
  }

  async #checkPage(seals: Seal[]): Promise<void> {
    const { query, findings } = this;
    const { open } = this.#head;
    const sightings = new Map<number, Sighting & { leaf: SealedLeaf }>();
    for (const seal of seals) {
      const before = this.#head.open;
      for (const leaf of this.#checkSeal(seal)) {
        if (
          includes(before, leaf.id) &&
          !includes(this.#head.open, leaf.id) &&
          !sightings.has(leaf.id)
        )
          sightings.set(leaf.id, { leaf, issued: seal.issued, event: undefined });
        else findings.problem(`${nameOf(leaf)} was slipped into the tree`);
      }
    }

    for await (const events of this.#read(without(open, this.#head.open))) {
      const pairs: Pair[] = [];
      for (const event of events) {
        const sighting = sightings.get(event.id);
        if (sighting && !sighting.event) {
          // Without the detail, which may be large, since the whole page's sightings are kept.
          sighting.event = { ...event, detail: null };
          pairs.push({ leaf: sighting.leaf, event });
        } else {
          findings.problem(`${nameOf(event)} was slipped in`);
        }
      }
      this.#counts.erased += await compareEvents(query, pairs, findings);
      await comparePayloads(query, pairs, findings);
    }
    await this.prunes.check([...sightings.values()]);
  }

  /** Recomputes the tree from the seal's leaves, and returns them. */
  #checkSeal(seal: Seal): SealedLeaf[] {
    const leaves = leavesIn(seal);
    const tree = new Tree(this.#head.size, this.#head.peaks);
    for (const { bytes } of leaves) tree.append(bytes);
    tree.append(closingLeaf(seal));
    const open = idRanges.safeParse(seal.open).data ?? this.#head.open;
    if (seal.position !== this.#head.size) {
      this.findings.problem(`seals were removed or moved, before position ${seal.position}`);
    } else if (
      tree.size !== seal.size ||
      !tree.packedPeaks.equals(seal.peaks) ||
      without(open, this.#head.open).length > 0
    ) {
      this.findings.problem(`the seal at position ${seal.position} was changed`);
    }

    // Continue from the stored head, so that one damaged seal does not fail all later ones.
    this.#head = { size: seal.size, at: seal.at, issued: seal.issued, peaks: seal.peaks, open };
    this.#firstIssued ??= seal.issued;
    this.#counts.sealed += leaves.length;
    if (
      tree.size === this.checkpoint?.size &&
      tree.packedPeaks.equals(this.checkpoint.packedPeaks)
    ) {
      this.#kept = this.#head;
      this.#counts.covered = this.#counts.sealed;
    }
    return leaves;
  }

  /** Reads events, and makes the checks that need no leaf. */
  async *#read(ranges: IdRange[]): AsyncGenerator<LinkedEvent[]> {
    for await (const events of pagesOf(this.query, ranges)) {
      for (const event of events) {
        if (this.#kept && event.id > this.#kept.issued && event.at < this.#kept.at)
          this.findings.problem(
            `${nameOf(event)} was slipped in: it is dated before a seal that was made without it`,
          );
        if (event.event === "pruned") this.#checkPrune(event);
      }
      await this.#checkErasures(events.filter(({ event }) => event === "erased"));
      yield events;
      this.#seen += events.length;
      this.findings.progress(this.#seen, this.history.events);
    }
  }

  #checkPrune(event: StoredEvent): void {
    this.findings.record(event);
    // A prune from before the first seal removed nothing sealed, and may have an older format.
    if (event.id > (this.#firstIssued ?? MAX_ID) && !pruneOf(event))
      this.findings.problem(
        `the prune in ${nameOf(event)} is forged: its detail is not a real one's`,
      );
  }

  async #checkErasures(records: StoredEvent[]): Promise<void> {
    const claims = new Map<number, StoredEvent>();
    const forged = (record: StoredEvent, reason: string): void =>
      this.findings.problem(`the erasure in ${nameOf(record)} is forged: ${reason}`);
    for (const record of records) {
      this.findings.record(record);
      const ids = erasedBy(record);
      if (ids.length === 0) forged(record, "it names no events");
      for (const id of ids) claims.set(id, record);
    }
    const named = [...claims.keys()].sort((a, b) => a - b).map((id): IdRange => [id, id]);
    for await (const events of pagesOf(this.query, named))
      for (const event of events.filter((each) => !isBlank(each)))
        forged(claims.get(event.id) as StoredEvent, `${nameOf(event)} is not erased`);
  }
}

async function* pagesOf(query: Query, ranges: IdRange[]): AsyncGenerator<LinkedEvent[]> {
  for (let left = ranges; left.length > 0; ) {
    const events = await readEvents(query, left);
    if (events.length === 0) return;
    yield events;
    left = between(left, (events.at(-1) as StoredEvent).id + 1, MAX_ID);
  }
}
