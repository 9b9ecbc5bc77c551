import { and, eq, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { connections, subscriptions } from "../db/schema/index.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { SecretKey } from "./secret-key.js";

// Processes that have yet to restart go on writing with the old key.
const AGAIN_MS = 60_000;

/** Keyed by the prefix of each row's encryption context. */
const TABLES = { connection: connections, subscription: subscriptions };

/** While there are several keys, re-encrypts with the first key the rows that use an older one. */
export async function startKeyRotation(
  db: Database,
  key: SecretKey,
  log: Log,
): Promise<Periodic | undefined> {
  const older = key.ids.filter((id) => id !== key.ids[0]);
  if (older.length === 0) return undefined;

  async function rotate(): Promise<void> {
    let rows = 0;
    for (const [kind, table] of Object.entries(TABLES)) {
      const found = await db.run(
        build
          .select({ id: table.id, encrypted: table.encrypted })
          .from(table)
          .where(sql`split_part(${table.encrypted}, '.', 1) in ${older}`),
      );
      for (const { id, encrypted } of found) {
        const context = `${kind} ${id}`;
        const anew = key.encrypt(key.decrypt(encrypted, context) as string, context);
        const isUnchanged = and(eq(table.id, id), eq(table.encrypted, encrypted));
        await db.run(build.update(table).set({ encrypted: anew }).where(isUnchanged));
      }
      rows += found.length;
    }
    if (rows > 0) log.info({ rows }, "secrets were encrypted again with the first key");
  }
  await rotate();
  return new Periodic(AGAIN_MS, log, rotate);
}
