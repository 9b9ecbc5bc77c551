import { and, eq, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { apiKeys } from "../db/schema/index.js";

export type ApiKey = Omit<typeof apiKeys.$inferSelect, "hash">;

const { id, owner, scopes, createdAt, expiresAt, revokedAt } = apiKeys;
const shown = { id, owner, scopes, createdAt, expiresAt, revokedAt };

export async function insertKey(
  db: Database,
  key: { id: string; hash: string; owner: string; scopes: string[]; expiresInMs?: number },
): Promise<void> {
  await db.query(
    `insert into taskledger.api_keys (id, hash, owner, scopes, expires_at)
     values ($1, $2, $3, $4::text[], now() + taskledger._ms($5))`,
    [key.id, key.hash, key.owner, key.scopes, key.expiresInMs ?? null],
  );
}

export async function findLiveKey(db: Database, hash: string): Promise<ApiKey | undefined> {
  const live = sql`${revokedAt} is null and (${expiresAt} is null or ${expiresAt} > now())`;
  const [key] = await db.run(
    build
      .select(shown)
      .from(apiKeys)
      .where(and(eq(apiKeys.hash, hash), live)),
  );
  return key;
}

export function listKeys(db: Database): Promise<ApiKey[]> {
  return db.run(build.select(shown).from(apiKeys).orderBy(createdAt));
}

/** Returns false when there is no such key. */
export async function revokeKey(db: Database, keyId: string): Promise<boolean> {
  const revoked = await db.run(
    build
      .update(apiKeys)
      .set({ revokedAt: sql`coalesce(${revokedAt}, now())` })
      .where(eq(id, keyId))
      .returning({ id }),
  );
  return revoked.length > 0;
}
