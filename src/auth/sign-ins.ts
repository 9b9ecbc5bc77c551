// The tokens of signed-in browsers. They are in the database because they may outgrow a cookie, and
// because replicas must take turns with a refresh token that works only once.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { and, eq, gt, isNull, lt, or, type SQL, sql } from "drizzle-orm";
import { compactDecrypt } from "jose/jwe/compact/decrypt";
import { CompactEncrypt } from "jose/jwe/compact/encrypt";
import { build, type Database } from "../db/database.js";
import { signIns } from "../db/schema/index.js";
import { fromNow } from "../db/statement.js";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import type { Issuer, Tokens } from "./issuer.js";

export const SIGN_IN_SECONDS = 12 * 3600;

const SECRET = /^tlsi_[\w-]{43}$/;
/** Longer than the requests of one renewal can take. */
const RENEWAL_MS = 20_000;
const POLL_MS = 100;

interface Kept extends Tokens {
  /** For a sign-in to the console at the issuer, the approvers' scopes that it asked for. */
  approvers?: string[];
}

const hashOf = (secret: string): string => createHash("sha256").update(secret).digest("hex");
const keyOf = (secret: string): Buffer => Buffer.from(secret.slice(-43), "base64url");
const isRowOf = (secret: string): SQL => eq(signIns.hash, hashOf(secret));

function encrypt(tokens: Kept, secret: string): Promise<string> {
  return new CompactEncrypt(Buffer.from(JSON.stringify(tokens)))
    .setProtectedHeader({ alg: "dir", enc: "A256GCM" })
    .encrypt(keyOf(secret));
}

async function decrypt(encrypted: string, secret: string): Promise<Kept> {
  const { plaintext } = await compactDecrypt(encrypted, keyOf(secret));
  return JSON.parse(Buffer.from(plaintext).toString());
}

export class SignIns {
  #issuer: Promise<Issuer> | undefined;

  constructor(
    private readonly db: Database,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  /** Loaded late, since most servers sign nobody in. */
  issuer(): Promise<Issuer> {
    this.#issuer ??= import("./issuer.js").then(
      ({ Issuer }) => new Issuer(this.settings, this.log),
    );
    return this.#issuer;
  }

  /** Returns the secret for the browser's cookie, which both finds and decrypts the tokens. */
  async start(tokens: Kept): Promise<string> {
    const secret = `tlsi_${randomBytes(32).toString("base64url")}`;
    await this.db.run(build.delete(signIns).where(lt(signIns.expiresAt, sql`now()`)));
    await this.db.run(
      build.insert(signIns).values({
        hash: hashOf(secret),
        tokens: await encrypt(tokens, secret),
        expiresAt: fromNow(SIGN_IN_SECONDS * 1000),
      }),
    );
    return secret;
  }

  async end(cookie: string | undefined): Promise<void> {
    if (cookie && SECRET.test(cookie))
      await this.db.run(build.delete(signIns).where(isRowOf(cookie)));
  }

  /** The cookie's token, renewed if that is due. For a pasted key, the cookie is the token. */
  async read(cookie: string | undefined): Promise<Omit<Kept, "renewal"> | undefined> {
    if (!cookie) return undefined;
    if (!SECRET.test(cookie)) return { access: cookie };
    for (const giveUpAt = Date.now() + RENEWAL_MS; Date.now() < giveUpAt; await delay(POLL_MS)) {
      const [row] = await this.db.run(
        build
          .select({ tokens: signIns.tokens })
          .from(signIns)
          .where(and(isRowOf(cookie), gt(signIns.expiresAt, sql`now()`))),
      );
      if (!row) return undefined;
      const kept = await decrypt(row.tokens, cookie);
      const { renewal } = kept;
      if (!renewal || !this.settings.oauthClientId || Date.now() < renewal.dueAt) return kept;
      if (await this.#claim(cookie, row.tokens)) return this.#renew(cookie, { ...kept, renewal });
      if (Date.now() < renewal.expiresAt) return kept;
    }
    throw new LedgerError("unavailable", "Your sign-in is being renewed. Try again shortly.");
  }

  /** False if another request is renewing these tokens, or has done so. */
  async #claim(secret: string, encrypted: string): Promise<boolean> {
    const { hash, tokens, renewingUntil } = signIns;
    const isFree = or(isNull(renewingUntil), lt(renewingUntil, sql`now()`));
    const claimed = await this.db.run(
      build
        .update(signIns)
        .set({ renewingUntil: fromNow(RENEWAL_MS) })
        .where(and(isRowOf(secret), eq(tokens, encrypted), isFree))
        .returning({ hash }),
    );
    return claimed.length > 0;
  }

  async #renew(secret: string, kept: Kept & Required<Tokens>): Promise<Kept> {
    const { access, renewal, approvers } = kept;
    let next: Tokens = { access, renewal };
    try {
      next = await (await this.issuer()).renew(renewal.token);
    } catch (error) {
      // A refusal lets the sign-in end with its token. An outage signs nobody out.
      if (error instanceof LedgerError && error.kind === "forbidden") next = { access };
      else if (Date.now() >= renewal.expiresAt) throw error;
    } finally {
      const renewed = {
        tokens: await encrypt({ ...next, approvers }, secret),
        renewingUntil: null,
      };
      await this.db.run(build.update(signIns).set(renewed).where(isRowOf(secret)));
    }
    return { ...next, approvers };
  }
}
