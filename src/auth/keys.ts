import { createHash, randomBytes } from "node:crypto";
import { and, eq, getTableColumns, sql } from "drizzle-orm";
import { z } from "zod";
import { build, type Database } from "../db/database.js";
import { apiKeys } from "../db/schema/index.js";
import { fromNow } from "../db/statement.js";
import { parseInput } from "../errors.js";
import { identifier, scope } from "../text.js";
import { duration, LONGEST_WAIT_MS } from "../units.js";
import type { Verdict } from "./visitor.js";

export type ApiKey = Omit<typeof apiKeys.$inferSelect, "hash">;

const KEY = /^tl_([0-9a-f]{8})_[\w-]{43}$/;

const keyRequest = z.object({
  // A colon is reserved for OAuth owners and for actors such as `operator:ann`.
  owner: identifier.regex(/^[^:\s]*$/, "must not contain a colon or a space"),
  scopes: z.array(scope),
  expires: duration.pipe(z.number().min(1).max(LONGEST_WAIT_MS)).optional(),
});

/** The key is 256 random bits, so a fast hash is enough. Only the hash is stored. */
function hashOf(key: string): string {
  return createHash("sha256").update(key).digest("hex");
}

/** The public part of a key, by which it is listed and revoked. */
export function keyIdOf(key: string): string | undefined {
  return KEY.exec(key)?.[1];
}

export async function createKey(
  db: Database,
  request: z.input<typeof keyRequest>,
): Promise<string> {
  const { owner, scopes, expires } = parseInput(keyRequest, request, "key");
  const id = randomBytes(4).toString("hex");
  const key = `tl_${id}_${randomBytes(32).toString("base64url")}`;
  const expiresAt = fromNow(expires ?? null);
  await db.run(build.insert(apiKeys).values({ id, hash: hashOf(key), owner, scopes, expiresAt }));
  return key;
}

export async function verifyKey(db: Database, key: string): Promise<Verdict> {
  const { hash, owner, scopes, expiresAt, revokedAt } = apiKeys;
  const live = sql`${revokedAt} is null and (${expiresAt} is null or ${expiresAt} > now())`;
  const [found] = await db.run(
    build
      .select({ owner, scopes, expiresAt })
      .from(apiKeys)
      .where(and(eq(hash, hashOf(key)), live)),
  );
  if (!found) return { refused: "API key: it is unknown, expired or revoked" };
  return {
    caller: { owner: found.owner, scopes: found.scopes },
    expiresAt: found.expiresAt?.getTime(),
  };
}

export function listKeys(db: Database): Promise<ApiKey[]> {
  const { hash, ...shown } = getTableColumns(apiKeys);
  return db.run(build.select(shown).from(apiKeys).orderBy(shown.createdAt));
}

/** Returns false when there is no such key. */
export async function revokeKey(db: Database, id: string): Promise<boolean> {
  const revoked = await db.run(
    build
      .update(apiKeys)
      .set({ revokedAt: sql`coalesce(${apiKeys.revokedAt}, now())` })
      .where(eq(apiKeys.id, id))
      .returning({ id: apiKeys.id }),
  );
  return revoked.length > 0;
}
