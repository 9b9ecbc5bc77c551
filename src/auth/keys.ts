import { createHash, randomBytes } from "node:crypto";
import { z } from "zod";
import type { Database } from "../db/database.js";
import { parseInput } from "../errors.js";
import { identifier, scope } from "../text.js";
import { duration, LONGEST_WAIT_MS } from "../units.js";
import { findLiveKey, insertKey } from "./key-store.js";
import type { Verdict } from "./visitor.js";

const KEY = /^tl_([0-9a-f]{8})_[\w-]{43}$/;

const keyRequest = z.object({
  // The owners of OAuth tokens have a colon, and so do the actors that are not callers.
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
  await insertKey(db, { id, hash: hashOf(key), owner, scopes, expiresInMs: expires });
  return key;
}

export async function verifyKey(db: Database, key: string): Promise<Verdict> {
  const found = await findLiveKey(db, hashOf(key));
  if (!found) return { refused: "API key: it is unknown, expired or revoked" };
  return {
    caller: { owner: found.owner, scopes: found.scopes },
    expiresAt: found.expiresAt?.getTime(),
  };
}
