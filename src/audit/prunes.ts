import { z } from "zod";
import type { Query } from "../db/driver.js";
import { detailOf } from "./erasures.js";
import { readEventsNamed, readFinishTimes, type StoredEvent } from "./events.js";
import { type Findings, nameOf } from "./findings.js";
import { KIND, type Leaf } from "./leaf.js";
import { parseTime } from "./time.js";

const claim = z.object({
  before: z.iso.datetime({ offset: true }).transform(parseTime),
  through: z.int(),
});

interface Prune extends z.output<typeof claim> {
  id: number;
  at: number;
}

/** A leaf, the `issued` of its seal, and its event unless that is gone. */
export interface Sighting {
  leaf: Leaf;
  issued: number;
  event: StoredEvent | undefined;
}

export function pruneOf(event: StoredEvent): Prune | undefined {
  const prune = detailOf(event, claim);
  return prune && prune.before <= event.at ? { ...prune, id: event.id, at: event.at } : undefined;
}

/**
 * Checks that each prune did what it claims: removed every event up to `through` that is older than
 * `before`, except the records of prunes and erasures, and the events of unfinished tasks.
 */
export class PruneCheck {
  /** By task, an event that a prune kept. That is valid only if the task ended after the prune. */
  readonly #spared = new Map<string, { leaf: Leaf; prune: Prune }>();
  readonly #forgeries = new Set<number>();
  pruned = 0;

  private constructor(
    private readonly query: Query,
    private readonly findings: Findings,
    private readonly prunes: Prune[],
  ) {}

  static async open(query: Query, findings: Findings): Promise<PruneCheck> {
    const events = await readEventsNamed(query, "pruned", [null]);
    const prunes = events.flatMap((event) => pruneOf(event) ?? []);
    return new PruneCheck(query, findings, prunes);
  }

  /** Takes the leaves in the order of the tree. */
  async check(sightings: Sighting[]): Promise<void> {
    const lowest = Math.min(...sightings.map(({ leaf }) => leaf.id));
    const prunes = this.prunes.filter(({ through }) => through >= lowest);
    const gone: { leaf: Leaf; prune: Prune }[] = [];

    for (const { leaf, issued, event } of sightings) {
      // No seal is added while a prune runs, so a prune with a later id began after this seal.
      const prune = prunes.findLast(
        ({ id, before, through }) => id > issued && leaf.id <= through && leaf.at < before,
      );
      if (leaf.kind === KIND.final && leaf.taskId) {
        const spared = this.#spared.get(leaf.taskId);
        if (spared && spared.prune.id > issued) this.#passedOver(spared.leaf, spared.prune);
        this.#spared.delete(leaf.taskId);
      }

      if (!prune || leaf.kind === KIND.record) {
        if (!event) this.findings.problem(`${nameOf(leaf)} was removed`);
      } else if (!event) {
        gone.push({ leaf, prune });
      } else if (!leaf.taskId || leaf.end || ["expired", "removed"].includes(event.event)) {
        this.#passedOver(leaf, prune);
      } else if (prune.id > (this.#spared.get(leaf.taskId)?.prune.id ?? 0)) {
        this.#spared.set(leaf.taskId, { leaf, prune });
      }
    }
    if (gone.length > 0) await this.#checkGone(gone);
  }

  async #checkGone(gone: { leaf: Leaf; prune: Prune }[]): Promise<void> {
    const taskIds = gone.flatMap(({ leaf }) => leaf.taskId ?? []);
    const finishes = await readFinishTimes(this.query, taskIds);
    for (const { leaf, prune } of gone) {
      const finish = finishes.get(leaf.taskId ?? "");
      if (finish === null || (finish !== undefined && finish > prune.at))
        this.#forged(prune, `it removed ${nameOf(leaf)}, which had not finished`);
      if (this.#forgeries.has(prune.id))
        this.findings.problem(`${nameOf(leaf)} was removed, under a forged prune`);
      else this.pruned++;
    }
  }

  #passedOver(leaf: Leaf, prune: Prune): void {
    this.#forged(prune, `a real one would also have removed ${nameOf(leaf)}`);
  }

  #forged({ id }: Prune, reason: string): void {
    if (!this.#forgeries.has(id))
      this.findings.problem(`the prune in event ${id} is forged: ${reason}`);
    this.#forgeries.add(id);
  }
}
