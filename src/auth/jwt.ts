import { createRemoteJWKSet, errors, jwtVerify } from "jose";
import { LedgerError } from "../task/errors.js";
import { identifier, scope } from "../task/text.js";
import type { Identity } from "./auth.js";

export function createJwtVerifier(
  issuer: string,
  audience: string,
  jwksUrl: string,
): (token: string) => Promise<Identity | undefined> {
  // A new signing key works within a second, and a withdrawn one stops within a minute.
  const keys = createRemoteJWKSet(new URL(jwksUrl), {
    cooldownDuration: 1000,
    cacheMaxAge: 60_000,
  });

  return async (token) => {
    try {
      const { payload } = await jwtVerify(token, keys, {
        issuer,
        audience,
        requiredClaims: ["sub", "exp"],
      });
      const owner = `oauth:${payload.sub}`;
      if (!payload.sub || !identifier.safeParse(owner).success) return undefined;
      const granted = payload.scope ?? payload.scp ?? [];
      const scopes = (typeof granted === "string" ? granted.split(" ") : [granted].flat()).filter(
        (each): each is string => scope.safeParse(each).success,
      );
      return { caller: { owner, scopes }, expiresAt: (payload.exp as number) * 1000 };
    } catch (error) {
      const badToken =
        error instanceof errors.JOSEError &&
        !["ERR_JOSE_GENERIC", "ERR_JWKS_TIMEOUT", "ERR_JWKS_INVALID"].includes(error.code);
      if (badToken) return undefined;
      // Not a 401, which would send the client off to sign in again for nothing.
      throw new LedgerError(
        "unavailable",
        "The OAuth issuer's keys cannot be fetched. Try again shortly.",
      );
    }
  };
}
