// Bearer tokens in HTTP: reading one, and the challenges that ask for one.

import { LedgerError } from "../errors.js";
import type { Settings } from "../settings.js";
import { advertised } from "./scopes.js";

export const METADATA_PATH = "/.well-known/oauth-protected-resource";

// The first that matches counts, since a host's prefix may look like a route, as /api/tasks does.
const OWN_ROUTES = [
  /\/(files\/[\da-f-]{36}|\.well-known)\/.*$/,
  /\/(mcp\/?|metrics)$/,
  /\/api\/(?!(.*\/)?api\/).*$/,
];

export function bearerToken(authorization: string | undefined): string | undefined {
  return authorization && /^Bearer +(\S+)$/i.exec(authorization)?.[1];
}

/** A refusal that HTTP answers with `WWW-Authenticate`. */
export class Challenge extends LedgerError {
  private constructor(
    readonly status: 401 | 403,
    message: string,
    private readonly fields: Record<string, string>,
  ) {
    super("forbidden", message);
  }

  static unauthenticated(token: string | undefined): Challenge {
    return token
      ? new Challenge(401, "The token is invalid, expired or revoked.", { error: "invalid_token" })
      : new Challenge(401, "Send an API key or an access token as `Authorization: Bearer …`.", {});
  }

  /** `scopes` are all that are needed, so that a client can ask for them in one go. */
  static insufficientScope(scopes: string[], message: string): Challenge {
    return new Challenge(403, message, { error: "insufficient_scope", scope: scopes.join(" ") });
  }

  headers(request: Request, settings: Settings): Record<string, string> {
    const fields: Record<string, string> = { realm: "taskledger", ...this.fields };
    if (fields.scope) fields.scope = advertised(fields.scope.split(" "), settings).join(" ");
    if (settings.oauthIssuer)
      fields.resource_metadata = `${baseUrl(request, settings)}${METADATA_PATH}/mcp`;
    const pairs = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
    return { "www-authenticate": `Bearer ${pairs.join(", ")}` };
  }
}

/** Where clients reach this server. */
export function baseUrl(request: Request, settings: Settings): string {
  // The path before our own route is the prefix at which a host application mounted us.
  const { origin, pathname } = new URL(request.url);
  const route = OWN_ROUTES.find((each) => each.test(pathname));
  return configuredBaseUrl(settings) ?? origin + (route ? pathname.replace(route, "") : pathname);
}

/** The base URL from the settings alone, for code that has no request. */
export function configuredBaseUrl(settings: Settings): string | undefined {
  return settings.publicUrl && new URL(settings.publicUrl).origin + publicPath(settings);
}

/** The prefix that the public URL puts before our routes, or "". */
export function publicPath({ publicUrl }: Settings): string {
  return publicUrl ? new URL(publicUrl).pathname.replace(/(\/mcp)?\/?$/, "") : "";
}
