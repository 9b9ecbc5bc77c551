// A bulk change has two steps. The count stores its tasks as a selection, and the change works
// through that. Each batch records its outcome as it commits, so any process can go on with it.

import { createHash, randomUUID } from "node:crypto";
import { and, eq, gt, isNull, type SQL, sql } from "drizzle-orm";
import { asActor } from "../db/actor.js";
import { build, type Database } from "../db/database.js";
import { selectionBatches as batches, selections } from "../db/schema/selections.js";
import { fromNow, idArray } from "../db/statement.js";
import { LedgerError } from "../errors.js";
import type { Counts, Outcome, Reason } from "./bulk-words.js";
import { byColumns, byText } from "./filter.js";
import { readSearch } from "./search.js";
import { add, type Change, rulesOf, selectTasks } from "./select.js";

export interface Selection extends Counts {
  /** The token that names it, together with its action and filter. */
  selection: string;
}

export interface Progress {
  counts: Counts;
  outcome: Outcome;
}

/** From `taskledger._change_batch`. */
interface BatchOutcome {
  changed: number;
  skipped: Reason[];
  refused: string[];
}

const KEPT_MS = 3_600_000;
// Each batch is a transaction, and holds its tasks' rows until it ends.
const BATCH = 100;
const STORED_AT_ONCE = 50 * BATCH;
const REFUSED_LISTED = 20;

export async function makeSelection(db: Database, change: Change): Promise<Selection> {
  const { ids, counts } = await selectTasks(db, change);
  const token = randomUUID();
  const id = idOf(change, token);
  await db.run(build.insert(selections).values({ id, counts, expiresAt: fromNow(KEPT_MS) }));
  for (let start = 0; start < ids.length; start += STORED_AT_ONCE) {
    const some = idArray(ids.slice(start, start + STORED_AT_ONCE));
    await db.run(
      build.insert(batches).select(sql`
        select ${id}::text, (${start}::integer + n - 1) / ${BATCH}::integer, array_agg(task), null::json
        from unnest(${some}) with ordinality as listed (task, n) group by 2`),
    );
  }
  return { ...counts, selection: token };
}

/**
 * Changes the tasks that are left. Calls with one selection share the work, and report the same
 * total.
 */
export async function changeSelection(
  db: Database,
  change: Change,
  token: string,
  actor: string,
): Promise<Progress> {
  const id = idOf(change, token);
  const { filter } = change;
  const { byKey, byText: bySearch, isMeant } = await readSearch(db, filter.search);
  // No task leaves a tree, and `root` would read all of it for each batch.
  const columns = byColumns({ ...filter, root: undefined });
  const matches = and(columns, byText(filter), byKey, bySearch, isMeant);
  const isLeft = and(eq(batches.selectionId, id), isNull(batches.outcome));
  // The lock tests the filter again on a row that has just changed.
  const matching = sql`array(
    select t.id from taskledger.tasks t where t.id = any (${batches.taskIds}) and ${matches}
    order by t.id for no key update)`;
  const outcome = asActor(
    actor,
    sql`taskledger._change_batch(${batches.taskIds}, ${matching}, ${rulesOf(change)})`,
  );

  let changed = 0;
  const left = build.select({ number: batches.number }).from(batches).where(isLeft);
  for (const { number } of await db.run(left.orderBy(batches.number))) {
    if (!(await keep(db, id))) break;
    // Locked first: an UPDATE alone would change the tasks before it found the batch taken.
    const locked = sql`(select number from taskledger.selection_batches
      where selection_id = ${id} and number = ${number} and outcome is null for update)`;
    const [done] = await db.run(
      build
        .update(batches)
        .set({ outcome, taskIds: sql`'{}'` })
        .where(and(isLeft, eq(batches.number, locked)))
        .returning({ outcome: batches.outcome }),
    );
    changed += (done?.outcome as BatchOutcome | undefined)?.changed ?? 0;
  }
  const progress = await readProgress(db, change, token);
  progress.outcome.byOtherCalls = progress.outcome.count - changed;
  return progress;
}

export async function readProgress(db: Database, change: Change, token: string): Promise<Progress> {
  const id = idOf(change, token);
  const rows = await db.run(
    build
      .select({ outcome: batches.outcome })
      .from(batches)
      .where(eq(batches.selectionId, id))
      .orderBy(batches.number),
  );
  const [selection] = await db.run(
    build.select({ counts: selections.counts }).from(selections).where(isAlive(id)),
  );
  if (!selection) {
    throw new LedgerError(
      "not_found",
      "This count is over an hour old, or was made for another action or filter. Count again.",
    );
  }
  const outcome: Outcome = { count: 0, byOtherCalls: 0, skipped: {}, refused: [] };
  for (const done of rows.map((row) => row.outcome as BatchOutcome | null)) {
    if (!done) continue;
    outcome.count += done.changed;
    for (const reason of done.skipped) add(outcome.skipped, reason, 1);
    outcome.refused.push(...done.refused.slice(0, REFUSED_LISTED - outcome.refused.length));
  }
  return { counts: selection.counts as Counts, outcome };
}

/** Keeps a selection that is in use from expiring. False if it has expired. */
async function keep(db: Database, id: string): Promise<boolean> {
  const kept = build.update(selections).set({ expiresAt: fromNow(KEPT_MS) });
  return (await db.run(kept.where(isAlive(id)).returning({ id: selections.id }))).length > 0;
}

function isAlive(id: string): SQL | undefined {
  return and(eq(selections.id, id), gt(selections.expiresAt, sql`now()`));
}

/** A filter may name a person, so it is not stored. The token salts the hash against guessing. */
function idOf({ action, filter }: Change, token: string): string {
  return createHash("sha256")
    .update(JSON.stringify([token, action, filter]))
    .digest("base64");
}
