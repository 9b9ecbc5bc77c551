// What processes tell the database about themselves, for SQL callers and for operators.

import { eq, getTableColumns, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { tools, workers } from "../db/schema/index.js";
import { fromNow } from "../db/statement.js";

type ToolPolicy = Omit<typeof tools.$inferInsert, "paused">;

/** The process that started last sets a tool's policy for all. It does not unpause the tool. */
export async function registerTools(db: Database, policies: ToolPolicy[]): Promise<void> {
  const { name, paused, ...replaced } = getTableColumns(tools);
  const set = Object.entries(replaced).map(([key, column]) => [
    key,
    sql`excluded.${sql.identifier(column.name)}`,
  ]);
  // Sorted, so that processes which start together lock the rows in one order.
  const rows = policies.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  while (rows.length > 0) {
    await db.run(
      build
        .insert(tools)
        .values(rows.splice(0, 500))
        .onConflictDoUpdate({ target: name, set: Object.fromEntries(set) }),
    );
  }
}

export async function announceWorker(
  db: Database,
  worker: { id: string; tools: string[]; concurrency: number },
  leaseMs: number,
): Promise<void> {
  const aliveUntil = fromNow(leaseMs);
  await db.run(
    build
      .insert(workers)
      .values({ ...worker, leaseMs, aliveUntil })
      .onConflictDoUpdate({ target: workers.id, set: { tools: worker.tools, aliveUntil } }),
  );
}

export async function retireWorker(db: Database, id: string): Promise<void> {
  await db.run(build.delete(workers).where(eq(workers.id, id)));
}
