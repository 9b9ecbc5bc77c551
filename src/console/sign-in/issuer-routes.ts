// Signing in at the issuer. The state of a sign-in is in a cookie, so any replica can finish it.
import { type Context, Hono } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { Challenge } from "../../auth/bearer.js";
import { LedgerError } from "../../errors.js";
import type { Log } from "../../log.js";
import { refusalOf } from "../../operator/refusal.js";
import type { Area } from "../layout.js";
import { type Env, enterArea } from "../page.js";
import { AREAS, cookieOptions, hasSignedOut, keepSignIn, readSignIn } from "./cookie.js";
import { signInPage, wantedPage, withinArea } from "./form.js";
import { landingOf, type SignInParts } from "./routes.js";
import { type ScopeParts, scopesFor } from "./scopes.js";

/** The one redirect URI of both areas. It is under /tasks, since a proxy may block /console. */
export const RETURN_PATH = "/tasks/signed-in";

const HANDSHAKE_SECONDS = 3600;
const NOT_BEGUN_HERE =
  "This sign-in was not begun in this browser, has been used, or took too long. Sign in again.";
const TOKEN_REFUSED =
  "The issuer signed you in, but this server does not accept its access token. The server's log says why.";

// One for each state, so that sign-ins in two tabs do not spoil each other.
const cookieOf = (state: string): string => `taskledger_state_${state}`;

type Parts = SignInParts & ScopeParts & { log: Log };

export function issuerRoutes(area: Area, parts: Parts): Hono<Env> {
  const { auth, settings, signIns, log } = parts;
  const app = new Hono<Env>();

  function returnUrl(c: Context<Env>): URL {
    return new URL(c.var.root + RETURN_PATH, settings.publicUrl ?? c.req.url);
  }

  function refuse(c: Context<Env>, next: string, error: unknown): Response | Promise<Response> {
    const { status, message } = refusalOf(error, log);
    return signInPage(c, settings, { next, problem: message, status });
  }

  app.get("/sign-in/issuer", async (c) => {
    const next = await wantedPage(c);
    const back = returnUrl(c);
    try {
      const { scopes, approvers } = await scopesFor(area, next, parts);
      const { url, state, verifier } = await (await signIns.issuer()).begin({
        redirectUri: back.href,
        scopes,
        afresh: hasSignedOut(c),
      });
      const kept = new URLSearchParams({ verifier, area, next });
      if (approvers) kept.set("approvers", approvers.join(" "));
      setCookie(c, cookieOf(state), kept.toString(), {
        ...cookieOptions(c, settings),
        path: back.pathname,
        maxAge: HANDSHAKE_SECONDS,
      });
      return c.redirect(url);
    } catch (error) {
      return refuse(c, next, error);
    }
  });

  if (area !== "tasks") return app;
  return app.get("/signed-in", async (c) => {
    const state = c.req.query("state") ?? "";
    const kept = new URLSearchParams(/^[\w-]+$/.test(state) ? getCookie(c, cookieOf(state)) : "");
    const verifier = kept.get("verifier");
    if (!verifier) return refuse(c, c.var.base, new LedgerError("invalid", NOT_BEGUN_HERE));
    const returned = returnUrl(c);
    returned.search = new URL(c.req.url).search;
    deleteCookie(c, cookieOf(state), { path: returned.pathname });
    if (kept.get("area") === "console") enterArea(c, "console");
    const next = withinArea(c, kept.get("next") ?? undefined);
    try {
      const tokens = await (await signIns.issuer()).finish(returned, { state, verifier });
      if (!(await auth.identify(tokens.access))) throw new LedgerError("forbidden", TOKEN_REFUSED);
      // Someone who lacks the scopes is signed in even so, and the page tells them what is missing.
      const landing = await landingOf(c, auth, tokens.access, next).catch((error) => {
        if (error instanceof Challenge) return next;
        throw error;
      });
      // An owner's sign-in has not asked for the console's scopes, and would show an empty inbox.
      const areas: Area[] = c.var.area === "console" ? AREAS : ["tasks"];
      if (c.var.area === "console") await signIns.end(readSignIn(c));
      const approvers = kept.get("approvers")?.split(" ");
      keepSignIn(c, settings, areas, await signIns.start({ ...tokens, approvers }));
      return c.redirect(landing, 303);
    } catch (error) {
      return refuse(c, next, error);
    }
  });
}
