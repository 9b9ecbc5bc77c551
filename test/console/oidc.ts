// oidc-provider on loopback. It is reached as localhost, so to a browser it is another site.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { exportJWK, generateKeyPair } from "jose";
import { onTestFinished } from "vitest";
import { button, link } from "../support/browser.js";

export const AUDIENCE = "https://tasks.example/mcp";

const LOGIN = `<form method="post"><label>Name <input name="name"></label>
  <button>Continue</button><button name="deny" value="1">Deny</button></form>`;

/**
 * `people` gives the scopes that each may be granted. `open(redirectUri)` registers the client.
 * With a `prefix` it is like Entra: scopes are asked for with it, and tokens carry them without.
 */
export async function startProvider({ people, secret, seconds = 600, claims, prefix = "" }) {
  const { default: Provider } = await import("oidc-provider");
  const { privateKey } = await generateKeyPair("ES256", { extractable: true });
  const issuer = {
    down: false,
    logins: 0,
    renewals: 0,
    refusals: 0,
    asked: [],
    grants: [],
    tokens: [],
  };
  let provider: InstanceType<typeof Provider>;

  async function interact(request, response) {
    const { params, session, prompt } = await provider.interactionDetails(request, response);
    if (prompt.name === "login" && request.method === "GET")
      return response.setHeader("content-type", "text/html").end(LOGIN);
    const form = new URLSearchParams(await text(request));
    const finish = (result) => provider.interactionFinished(request, response, result);
    if (form.has("deny")) return finish({ error: "access_denied", error_description: "<b>No</b>" });
    if (form.has("name")) issuer.logins++;
    const accountId = form.get("name") ?? session.accountId;
    const grant = new provider.Grant({ accountId, clientId: "pages" });
    grant.addOIDCScope("openid");
    grant.addResourceScope(AUDIENCE, params.scope);
    issuer.grants.push(grant);
    const consent = { grantId: await grant.save() };
    return finish(form.has("name") ? { login: { accountId }, consent } : { consent });
  }

  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, url);
    if (issuer.down && pathname !== "/jwks") return response.writeHead(503).end();
    if (pathname === "/auth") issuer.asked.push(Object.fromEntries(searchParams));
    if (pathname.startsWith("/interaction/")) return interact(request, response);
    return provider.callback()(request, response);
  });
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://localhost:${server.address().port}`;
  const key = await exportJWK(privateKey);

  function open(redirectUri) {
    const known = Object.values(people).flat();
    provider = new Provider(url, {
      clients: [
        {
          client_id: "pages",
          client_secret: secret,
          token_endpoint_auth_method: secret ? "client_secret_basic" : "none",
          redirect_uris: [redirectUri],
          grant_types: ["authorization_code", "refresh_token"],
          id_token_signed_response_alg: "ES256",
        },
      ],
      jwks: { keys: [key] },
      cookies: { keys: [randomUUID()] },
      pkce: { required: () => true },
      findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
      issueRefreshToken: () => true,
      rotateRefreshToken: true,
      renderError: (ctx, out) => void Object.assign(ctx, { body: out }),
      ttl: {
        AccessToken: seconds,
        Grant: 600,
        IdToken: 600,
        Interaction: 600,
        RefreshToken: 600,
        Session: 600,
      },
      formats: {
        customizers: {
          jwt(_, { accountId }, { payload }) {
            const asked = (payload.scope ?? "").split(" ");
            const granted = people[accountId].filter((scope) => asked.includes(prefix + scope));
            Object.assign(payload, { scope: granted.join(" ") }, claims?.(accountId));
          },
        },
      },
      features: {
        devInteractions: { enabled: false },
        resourceIndicators: {
          defaultResource: () => (prefix ? AUDIENCE : undefined),
          useGrantedResource: () => Boolean(prefix),
          getResourceServerInfo: (_, audience) => ({
            audience,
            scope: known.map((scope) => prefix + scope).join(" "),
            accessTokenFormat: "jwt",
            jwt: { sign: { alg: "ES256" } },
          }),
        },
      },
    });
    provider.on("grant.error", () => issuer.refusals++);
    provider.on("grant.success", ({ oidc, body }) => {
      if (oidc.params.grant_type === "refresh_token") issuer.renewals++;
      issuer.tokens.push(body.access_token);
    });
  }

  const settings = {
    oauthIssuer: url,
    oauthAudience: AUDIENCE,
    oauthJwksUrl: `${url}/jwks`,
    oauthClientId: "pages",
    oauthClientSecret: secret,
  };
  return Object.assign(issuer, { open, settings });
}

/** From the sign-in page. With no `name`, the issuer must remember the person. */
export async function signInAt(page, name?) {
  await link(page, "Sign in at localhost").click();
  if (!name) return;
  await page.getByLabel("Name").fill(name);
  await button(page, "Continue").click();
}
