// A bank's OAuth issuer. Its tokens soon expire, and its refresh tokens work once.
import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { credentialOf } from "../tools/_sizes.js";

const TOKEN_SECONDS = 3;
/** Then the sign-in ends, so that people must sign in again all through the run. */
const REFRESHES = 20;

export function openIssuer(note) {
  /** By its code, and then by each of its refresh tokens. */
  const signIns = new Map();
  const expiries = new Map();

  function authorize({ searchParams }, request, response) {
    const code = randomUUID();
    const [, owner] = /account=(\w+)/.exec(request.headers.cookie);
    signIns.set(code, { owner, next: code, uses: 0 });
    const back = new URL(searchParams.get("redirect_uri"));
    back.search = new URLSearchParams({ code, state: searchParams.get("state") });
    response.writeHead(302, { location: back.href }).end();
  }

  function redeem(given) {
    const signIn = signIns.get(given);
    const isReused = signIn.next !== given;
    if (isReused || signIn.uses++ > REFRESHES) {
      signIn.next = undefined;
      note({ did: isReused ? "reused a token" : "signed out" });
      return { error: "invalid_grant" };
    }
    const [access_token, refresh_token] = [1, 2].map(() => credentialOf(signIn.owner));
    signIn.next = refresh_token;
    signIns.set(refresh_token, signIn);
    expiries.set(access_token, Date.now() + TOKEN_SECONDS * 1000);
    note({ did: signIn.uses === 1 ? "signed in" : "refreshed" });
    return { access_token, refresh_token, token_type: "Bearer", expires_in: TOKEN_SECONDS };
  }

  return {
    accepts: (token) => Date.now() < expiries.get(token),
    async answer(request, response) {
      const url = new URL(request.url, "http://127.0.0.1");
      if (url.pathname === "/authorize") return authorize(url, request, response);
      if (url.pathname !== "/token") return response.writeHead(404).end();
      const form = new URLSearchParams(await text(request));
      const reply = redeem(form.get("code") ?? form.get("refresh_token"));
      const headers = { "content-type": "application/json" };
      response.writeHead(reply.error ? 400 : 200, headers).end(JSON.stringify(reply));
    },
  };
}
