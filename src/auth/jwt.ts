import type { JWTPayload } from "jose";
import * as errors from "jose/errors";
import { createRemoteJWKSet, customFetch } from "jose/jwks/remote";
import { jwtVerify } from "jose/jwt/verify";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { identifier, scope } from "../text.js";
import { idTokenMark } from "./id-token.js";
import type { Verdict } from "./visitor.js";

// How far the issuer's clock may be ahead. `Auth` still enforces the exact expiry.
const CLOCK_SKEW_SECONDS = 30;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 16_000;

/** Undefined when OAuth is not set up. */
export function createJwtVerifier(
  {
    oauthIssuer: issuer,
    oauthAudience: audience,
    oauthJwksUrl,
    oauthScopeClaims,
    oauthIdTokens,
    oauthOwnerClaim,
  }: Settings,
  log: Log,
): ((token: string) => Promise<Verdict>) | undefined {
  if (!issuer || !audience || !oauthJwksUrl) return undefined;
  let pauseMs = 0;
  let pausedUntil = Number.NEGATIVE_INFINITY;
  const isPaused = (): boolean => performance.now() < pausedUntil;

  // A new signing key works within a second, and a withdrawn one stops within a minute.
  const keys = createRemoteJWKSet(new URL(oauthJwksUrl), {
    cooldownDuration: 1000,
    cacheMaxAge: 60_000,
    [customFetch]: (url, options) =>
      isPaused() ? Promise.reject(new Error("Fetching is paused")) : fetch(url, options),
  });

  function pauseFetching(err: unknown): void {
    const sameOutage = performance.now() - pausedUntil < LONGEST_PAUSE_MS;
    pauseMs = sameOutage ? Math.min(pauseMs * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    pausedUntil = performance.now() + pauseMs;
    log.error({ err, retryInMs: pauseMs }, "the OAuth issuer's keys cannot be fetched");
  }

  return async (token) => {
    try {
      const verified = await jwtVerify(token, keys, {
        issuer,
        audience,
        requiredClaims: [oauthOwnerClaim, "exp"],
        clockTolerance: CLOCK_SKEW_SECONDS,
      });
      const mark = !oauthIdTokens && idTokenMark(verified);
      if (mark)
        return {
          refused: `type: it is an ID token (${mark}). Send the access token. If the issuer makes both alike, set TASKLEDGER_OAUTH_ID_TOKENS=true.`,
        };
      const { payload } = verified;
      const subject = payload[oauthOwnerClaim];
      const owner = `oauth:${subject}`;
      if (!subject || typeof subject === "object" || !identifier.safeParse(owner).success)
        return { refused: "subject: it is empty, or unfit to name an owner" };
      const scopes = scopesIn(payload, oauthScopeClaims);
      return { caller: { owner, scopes }, expiresAt: (payload.exp as number) * 1000 };
    } catch (error) {
      const badToken =
        error instanceof errors.JOSEError &&
        !["ERR_JOSE_GENERIC", "ERR_JWKS_TIMEOUT", "ERR_JWKS_INVALID"].includes(error.code);
      if (badToken) return { refused: whyRefused(error, issuer, audience) };
      if (!isPaused()) pauseFetching(error);
      // Not a 401, which would send the client off to sign in again for nothing.
      throw new LedgerError(
        "unavailable",
        "The OAuth issuer's keys cannot be fetched. Try again shortly.",
      );
    }
  };
}

function scopesIn(payload: JWTPayload, claims: string[] | undefined): string[] {
  // A dotted name is a path, as in realm_access.roles, unless a claim has that exact name.
  const read = (name: string): unknown =>
    payload[name] ??
    name.split(".").reduce<unknown>((outer, key) => (outer as JWTPayload | null)?.[key], payload);
  const granted = (claims?.map(read) ?? [payload.scope ?? payload.scp]).flatMap((value) =>
    typeof value === "string" ? value.split(" ") : value,
  );
  return [...new Set(granted)].filter((each): each is string => scope.safeParse(each).success);
}

/** Claims are checked after the signature, so those quoted here are the issuer's own. */
function whyRefused(error: errors.JOSEError, issuer: string, audience: string): string {
  if (error instanceof errors.JWTExpired) return "expiry: it has expired";
  if (error instanceof errors.JWTClaimValidationFailed) {
    const found = JSON.stringify(error.payload[error.claim]) ?? "none";
    if (error.claim === "aud") return `audience: expected "${audience}", found ${found}`;
    if (error.claim === "iss") return `issuer: expected "${issuer}", found ${found}`;
    if (error.claim === "nbf") return "not valid yet: compare this clock with the issuer's";
    return `claims: ${error.message}`;
  }
  if (error instanceof errors.JWKSNoMatchingKey) return "key: the issuer lists none that fits";
  if (error instanceof errors.JWSSignatureVerificationFailed) return "key: the signature is wrong";
  // Not the message, which may quote the token's header.
  return `format: it is not a JWT that the issuer's keys can check (${error.code})`;
}
