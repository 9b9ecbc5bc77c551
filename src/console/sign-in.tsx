import { type Context, Hono } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { admitVisitor } from "../auth/admit.js";
import type { Auth } from "../auth/auth.js";
import { baseUrl, type Challenge } from "../auth/bearer.js";
import { ADMIN_SCOPE } from "../auth/visitor.js";
import { LedgerError } from "../errors.js";
import type { Settings } from "../settings.js";
import { type Env, page } from "./page.js";

// The cookie holds the key itself, so any replica can check it, and revoking the key signs out.
const COOKIE = "taskledger_key";
const SESSION_SECONDS = 12 * 3600;
// Browsers silently drop a longer cookie.
const LONGEST_KEY = 4096 - COOKIE.length;

/** The sign-in routes, and a guard that requires sign-in for all routes mounted after them. */
export function signInRoutes(auth: Auth, settings: Settings): Hono<Env> {
  const app = new Hono<Env>();

  app.post("/sign-in", async (c) => {
    const { base } = c.var;
    const key = String((await c.req.parseBody()).key ?? "").trim();
    const { role } = await admitVisitor(auth, key);
    if (encodeURIComponent(key).length > LONGEST_KEY)
      throw new LedgerError("invalid", "That token is too long for a cookie. Use an API key.");
    setCookie(c, COOKIE, key, {
      path: base,
      httpOnly: true,
      sameSite: "Lax",
      secure: [baseUrl(c.req.raw, settings), c.req.header("origin")].some((url) =>
        url?.startsWith("https:"),
      ),
      maxAge: SESSION_SECONDS,
    });
    return c.redirect(role === "approver" ? `${base}/approvals` : await wantedPage(c), 303);
  });

  app.post("/sign-out", (c) => {
    deleteCookie(c, COOKIE, { path: c.var.base });
    return c.redirect(c.var.base, 303);
  });

  return app.use(async (c, next) => {
    c.header("cache-control", "no-store");
    c.set("visitor", await admitVisitor(auth, getCookie(c, COOKIE)));
    await next();
  });
}

/**
 * Where to go after sign-in: the page requested, or the one a form came from. Never outside the
 * console.
 */
async function wantedPage(c: Context<Env>): Promise<string> {
  const { base } = c.var;
  const signIn = `${base}/sign-in`;
  let wanted = c.req.method === "POST" ? c.req.header("referer") : c.req.url;
  if (c.req.method === "POST" && c.req.path === signIn)
    wanted = String((await c.req.parseBody()).next ?? wanted);
  if (!wanted || !URL.canParse(wanted, c.req.url)) return base;
  const { pathname, search } = new URL(wanted, c.req.url);
  return pathname.startsWith(`${base}/`) && pathname !== signIn ? pathname + search : base;
}

/** Shown in place of the requested page, at the same address. */
export async function signInPage(c: Context<Env>, challenge: Challenge): Promise<Response> {
  const tried = c.req.method === "POST" || getCookie(c, COOKIE) !== undefined;
  const form = (
    <section class="narrow">
      <h1>Sign in</h1>
      {tried && (
        <p class="problem" role="alert">
          {challenge.status === 401 ? "That key is not valid." : challenge.message}
        </p>
      )}
      <form method="post" action={`${c.var.base}/sign-in`} class="stack">
        <input type="hidden" name="next" value={await wantedPage(c)} />
        <label>
          Key or token
          <input type="password" name="key" required autofocus autocomplete="current-password" />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
      <p class="muted">
        An approver signs in with their own. To make an admin key:{" "}
        <code>taskledger key create NAME --scope {ADMIN_SCOPE}</code>
      </p>
    </section>
  );
  return page(c, "Sign in", form, challenge.status);
}
