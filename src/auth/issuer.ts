// The issuer's side of signing in: authorization code with PKCE, and renewal.
import * as oidc from "openid-client";
import { LedgerError, messageWithCauses } from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { fitText } from "../text.js";
import { advertised } from "./scopes.js";

export interface Tokens {
  access: string;
  renewal?: { token: string; dueAt: number; expiresAt: number };
}

/** What the browser keeps while the user signs in at the issuer. */
export interface Handshake {
  state: string;
  verifier: string;
}

interface Wish {
  redirectUri: string;
  scopes: string[];
  /** Forces a new login, even if the user has a session at the issuer. */
  afresh: boolean;
}

const SCOPE_ADVICE =
  "An operator can list the scopes to ask for in TASKLEDGER_OAUTH_SCOPES and TASKLEDGER_OAUTH_CONSOLE_SCOPES.";
const TIMEOUT_SECONDS = 5;
/** For an issuer that does not say how long its token lasts. */
const ASSUMED_SECONDS = 60;

/** Each method throws a `LedgerError` that is fit to show: `unavailable` if trying again may help. */
export class Issuer {
  #discovery: Promise<oidc.Configuration> | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  async begin({ redirectUri, scopes, afresh }: Wish): Promise<Handshake & { url: string }> {
    const config = await this.#discover();
    const { scopes_supported: known, id_token_signing_alg_values_supported: openId } =
      config.serverMetadata();
    const [state, verifier] = [oidc.randomState(), oidc.randomPKCECodeVerifier()];
    const scope = [
      ...(openId ? ["openid"] : []),
      ...(known?.includes("offline_access") ? ["offline_access"] : []),
      ...advertised(scopes, this.settings),
    ].join(" ");
    const url = oidc.buildAuthorizationUrl(config, {
      redirect_uri: redirectUri,
      state,
      code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
      // Auth0's name for the resource. Issuers ignore a parameter that they do not know.
      audience: this.settings.oauthAudience as string,
      ...this.#resource(),
      ...(scope && { scope }),
      ...(afresh && { prompt: "login" }),
    });
    return { url: url.href, state, verifier };
  }

  /** `returned` is the redirect URI, with the query that the issuer added. */
  async finish(returned: URL, { state, verifier }: Handshake): Promise<Tokens> {
    const checks = { expectedState: state, pkceCodeVerifier: verifier };
    return oidc
      .authorizationCodeGrant(await this.#discover(), returned, checks, this.#resource())
      .then(tokensIn, (error) => this.#explain(error));
  }

  async renew(refreshToken: string): Promise<Tokens> {
    return oidc.refreshTokenGrant(await this.#discover(), refreshToken, this.#resource()).then(
      (response) => tokensIn(response, refreshToken),
      (error) => this.#explain(error),
    );
  }

  /** RFC 8707 takes only a URI. Entra refuses the parameter, and reads the scopes' prefix. */
  #resource(): Record<string, string> {
    const { oauthAudience: resource = "", oauthScopePrefix } = this.settings;
    return URL.canParse(resource) && !oauthScopePrefix ? { resource } : {};
  }

  /** Read afresh each time, so that nobody is sent to an issuer that is down. */
  #discover(): Promise<oidc.Configuration> {
    this.#discovery ??= this.#readMetadata("oidc")
      .catch((error) => this.#readMetadata("oauth2").catch(() => this.#explain(error)))
      .finally(() => {
        this.#discovery = undefined;
      });
    return this.#discovery;
  }

  #readMetadata(algorithm: "oidc" | "oauth2"): Promise<oidc.Configuration> {
    const { oauthIssuer, oauthClientId, oauthClientSecret: secret } = this.settings;
    const url = new URL(oauthIssuer as string);
    const authenticate: oidc.ClientAuth = (server, ...request) => {
      if (!secret) return oidc.None()(server, ...request);
      const inBody = server.token_endpoint_auth_methods_supported?.includes("client_secret_post");
      return (inBody ? oidc.ClientSecretPost : oidc.ClientSecretBasic)(secret)(server, ...request);
    };
    return oidc.discovery(url, oauthClientId as string, undefined, authenticate, {
      algorithm,
      timeout: TIMEOUT_SECONDS,
      execute: url.protocol === "http:" ? [oidc.allowInsecureRequests] : [],
    });
  }

  /** Only text is logged, since the library's errors carry the issuer's response and its tokens. */
  #explain(error: unknown): never {
    if (
      error instanceof oidc.AuthorizationResponseError ||
      (error instanceof oidc.ResponseBodyError && error.status < 500 && error.status !== 429)
    ) {
      const reason = fitText(
        [error.error, error.error_description].filter(Boolean).join(": "),
        500,
      );
      this.log.warn({ reason }, "the OAuth issuer refused a sign-in");
      const advice = error.error === "invalid_scope" ? ` ${SCOPE_ADVICE}` : "";
      throw new LedgerError("forbidden", `The issuer refused the sign-in (${reason}).${advice}`);
    }
    const { cause } = error as Error;
    const answered = cause instanceof Response && { url: cause.url, status: cause.status };
    this.log.error(
      { reason: messageWithCauses(error), ...answered },
      "signing in at the OAuth issuer failed",
    );
    throw new LedgerError(
      "unavailable",
      "The issuer cannot be reached, or its answer cannot be used. Try again shortly. The server's log has the cause.",
    );
  }
}

/** An issuer that does not rotate refresh tokens sends no new one. */
function tokensIn(response: oidc.TokenEndpointResponse, earlier?: string): Tokens {
  const {
    access_token: access,
    refresh_token: token = earlier,
    expires_in = ASSUMED_SECONDS,
  } = response;
  if (!token) return { access };
  // A second less, since a token's `exp` is rounded down.
  const [now, lastsMs] = [Date.now(), (expires_in - 1) * 1000];
  return { access, renewal: { token, dueAt: now + lastsMs * 0.75, expiresAt: now + lastsMs } };
}
