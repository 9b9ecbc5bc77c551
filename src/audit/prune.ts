import { sql } from "drizzle-orm";
import { asActor } from "../db/actor.js";
import type { Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import { valueOn } from "../db/statement.js";
import { sealRound } from "./seal.js";
import { readHead } from "./seals.js";

/** Removes old history, a batch to a transaction. Returns the number of events removed. */
export async function pruneHistory(
  db: Database,
  before: Date,
  actor: string,
  maySeal: boolean,
): Promise<number> {
  // Back-to-back batches lock out other sealers, so this process seals between them.
  const seals = maySeal && (await readHead(db.query)).size > 0;
  let total = 0;
  for (let removed = -1; removed !== 0; total += removed) {
    removed = await changeHistory(db, actor, (query) =>
      valueOn(query, sql<number>`taskledger.prune(${before.toISOString()}::text::timestamptz)`),
    );
    if (seals) await sealRound(db);
  }
  return total;
}

/** Runs one batch of a prune or an erasure, in the actor's name. */
export async function changeHistory<Value>(
  db: Database,
  actor: string,
  batch: (query: Query) => Promise<Value>,
): Promise<Value> {
  let value: Value | undefined;
  // A batch may read a whole table, which takes longer than a request is allowed.
  await db.transaction(async (query) => {
    // The actor stays set until the transaction ends.
    await valueOn(query, asActor(actor, sql`true`));
    value = await batch(query);
  });
  return value as Value;
}
