// MCP's authorization flow, from the SDK's parts. Its `auth()` runs them in one process, and takes
// an issuer's outage for the end of a sign-in.
import { randomBytes } from "node:crypto";
import {
  type AuthorizationServerMetadata,
  computeScopeUnion,
  discoverOAuthServerInfo,
  exchangeAuthorization,
  type OAuthClientInformationMixed,
  type OAuthClientProvider,
  OAuthError,
  type OAuthTokens,
  refreshAuthorization,
  registerClient,
  selectResourceURL,
  startAuthorization,
} from "@modelcontextprotocol/client";
import { LedgerError } from "../../errors.js";
import { checkUrl, issuerFetch } from "./issuer-fetch.js";
import type { OAuthConfig } from "./personal.js";

/** A server's address with an owner's values filled in, and its entry's OAuth keys. */
export interface Protected {
  url: URL;
  config: OAuthConfig;
}

/** From a refusal's `WWW-Authenticate`. */
export interface Challenge {
  metadataUrl?: string;
  scope?: string;
}

/** Kept from the start of a sign-in, so that its code and tokens only ever go to that issuer. */
interface Issuer {
  metadata: AuthorizationServerMetadata;
  /** Undefined for the entry's own client, whose secret may be changed in the file. */
  registered?: OAuthClientInformationMixed;
  resource: string;
  scope?: string;
}

export interface Handshake extends Issuer {
  state: string;
  verifier: string;
  redirectUri: string;
}

export interface Grant extends Issuer {
  access: string;
  refresh?: string;
  expiresAt?: number;
}

// These errors are temporary whatever their HTTP status, so the tokens are kept.
const PASSING = ["server_error", "temporarily_unavailable", "too_many_requests", "slow_down"];
// Issuers have codes of their own for a refresh token that they refuse, and some send them with 200.
const REFUSING = [200, 400, 401, 403];

/** Undefined if the server names no issuer. */
export async function discover(
  server: Protected,
  challenge: Challenge,
): Promise<Issuer | undefined> {
  const { url, config } = server;
  const fetchFn = fetchFor(server);
  const resourceMetadataUrl = challenge.metadataUrl ? new URL(challenge.metadataUrl) : undefined;
  const stated = await statedIssuer(server);
  const found = await discoverOAuthServerInfo(url, { resourceMetadataUrl, fetchFn }).catch(
    (error: unknown) => (stated ? undefined : Promise.reject(error)),
  );
  const metadata = stated ?? found?.authorizationServerMetadata;
  if (!metadata) return undefined;
  await checkUrl(url, url);
  // It throws if the server claims to be another, whose tokens it would then be sent.
  await selectResourceURL(url, {} as OAuthClientProvider, found?.resourceMetadata);
  for (const endpoint of [metadata.authorization_endpoint, metadata.token_endpoint])
    await checkUrl(new URL(endpoint), stated ? new URL(endpoint) : url);
  return {
    metadata,
    resource: found?.resourceMetadata?.resource ?? url.origin + url.pathname,
    scope:
      computeScopeUnion(config.scope, challenge.scope) ??
      found?.resourceMetadata?.scopes_supported?.join(" "),
  };
}

/** Returns where to send the browser. With an `earlier` grant, its scopes are asked for again. */
export async function begin(
  server: Protected,
  challenge: Challenge,
  earlier: Grant | undefined,
  redirectUri: string,
): Promise<{ url: URL; handshake: Handshake }> {
  const found = await discover(server, challenge);
  if (!found) throw new LedgerError("invalid", "It names no OAuth issuer.");
  const { metadata, resource } = found;
  const wanted = computeScopeUnion(earlier?.scope, found.scope);
  const offline = wanted && metadata.scopes_supported?.find((each) => each === "offline_access");
  const scope = computeScopeUnion(wanted, offline);
  // Each sign-in registers anew. An issuer that has forgotten a client shows an error of its own,
  // and never tells us.
  const registered = server.config.clientId
    ? undefined
    : await register(server, metadata, scope, redirectUri);
  const issuer = { metadata, resource, scope, registered };
  const state = randomBytes(24).toString("base64url");
  const { authorizationUrl: url, codeVerifier: verifier } = await startAuthorization(
    metadata.issuer,
    { ...requestTo(server, issuer), redirectUrl: redirectUri, scope, state },
  );
  return { url, handshake: { ...issuer, state, verifier, redirectUri } };
}

export async function finish(
  server: Protected,
  { state: _, verifier, redirectUri, ...issuer }: Handshake,
  returned: URLSearchParams,
): Promise<Grant> {
  // An entry that gives only endpoints does not say what their issuer is called.
  const isNamed = !(server.config.authorizationUrl && server.config.tokenUrl);
  const tokens = await exchangeAuthorization(issuer.metadata.issuer, {
    ...requestTo(server, issuer),
    authorizationCode: returned.get("code") ?? "",
    iss: isNamed ? (returned.get("iss") ?? undefined) : undefined,
    codeVerifier: verifier,
    redirectUri,
  });
  return grantOf(issuer, tokens);
}

/** Undefined if the person must sign in again. Throws if the issuer cannot say now. */
export async function refresh(server: Protected, grant: Grant): Promise<Grant | undefined> {
  if (!grant.refresh) return undefined;
  const request = { ...requestTo(server, grant), refreshToken: grant.refresh };
  let status = 0;
  const fetchFn: typeof request.fetchFn = async (...args) => {
    const response = await request.fetchFn(...args);
    status = response.status;
    return response;
  };
  try {
    return grantOf(
      grant,
      await refreshAuthorization(grant.metadata.issuer, { ...request, fetchFn }),
    );
  } catch (error) {
    if (error instanceof OAuthError && !PASSING.includes(error.code) && REFUSING.includes(status))
      return undefined;
    throw error;
  }
}

function grantOf(issuer: Issuer, tokens: OAuthTokens): Grant {
  return {
    ...issuer,
    scope: tokens.scope ?? issuer.scope,
    access: tokens.access_token,
    refresh: tokens.refresh_token,
    expiresAt: tokens.expires_in ? Date.now() + tokens.expires_in * 1000 : undefined,
  };
}

function register(
  server: Protected,
  metadata: AuthorizationServerMetadata,
  scope: string | undefined,
  redirectUri: string,
): Promise<OAuthClientInformationMixed> {
  if (!metadata.registration_endpoint) {
    throw new LedgerError(
      "invalid",
      `Its issuer registers no clients by itself. Register one with the redirect URI ${redirectUri}, and add "oauth": { "clientId": "…" } to the entry.`,
    );
  }
  const methods = metadata.token_endpoint_auth_methods_supported ?? ["client_secret_basic"];
  const clientMetadata = {
    client_name: "taskledger",
    redirect_uris: [redirectUri],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    application_type: redirectUri.startsWith("https:") ? "web" : "native",
    token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find((each) =>
      methods.includes(each),
    ),
  };
  const fetchFn = fetchFor(server);
  return registerClient(metadata.issuer, { metadata, clientMetadata, scope, fetchFn });
}

/** The issuer that the entry gives, in place of the one that the server names. */
async function statedIssuer(server: Protected): Promise<AuthorizationServerMetadata | undefined> {
  const { metadataUrl, authorizationUrl, tokenUrl } = server.config;
  if (authorizationUrl && tokenUrl) {
    return {
      issuer: new URL(authorizationUrl).origin,
      authorization_endpoint: authorizationUrl,
      token_endpoint: tokenUrl,
      response_types_supported: ["code"],
    };
  }
  if (!metadataUrl) return undefined;
  const response = await fetchFor(server)(metadataUrl);
  if (response.ok) return (await response.json()) as AuthorizationServerMetadata;
  throw new Error(`Its authServerMetadataUrl answers HTTP ${response.status}`);
}

function fetchFor({ url, config }: Protected): ReturnType<typeof issuerFetch> {
  return issuerFetch(
    url,
    [config.metadataUrl, config.tokenUrl].flatMap((each) => each ?? []),
  );
}

function requestTo(server: Protected, { metadata, registered, resource }: Issuer) {
  const { clientId = "", clientSecret } = server.config;
  const clientInformation = registered ?? { client_id: clientId, client_secret: clientSecret };
  return { metadata, clientInformation, resource, fetchFn: fetchFor(server) };
}
