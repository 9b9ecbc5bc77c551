// What the console and the owner's pages share: headers, assets, errors and signing in.
import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { basePath } from "hono/route";
import { secureHeaders } from "hono/secure-headers";
import { Challenge, publicPath } from "../auth/bearer.js";
import type { SignIns } from "../auth/sign-ins.js";
import type { Database } from "../db/database.js";
import type { Connecting } from "../gateway/identity/connecting.js";
import type { Service } from "../mcp/request.js";
import type { Messages } from "../messages/messages.js";
import { refusalOf } from "../operator/refusal.js";
import { type Area, Problem } from "./layout.js";
import { cameFrom, type Env, enterArea, page, pagesOf, redirect } from "./page.js";
import { pageScript } from "./script.js";
import { challengePage } from "./sign-in/form.js";
import { issuerRoutes } from "./sign-in/issuer-routes.js";
import { requireSignIn, signInRoutes } from "./sign-in/routes.js";
import { STYLE } from "./style.js";

export interface PageParts extends Service {
  db: Database;
  messages: Messages;
  signIns: SignIns;
  /** Set when other MCP servers are configured. */
  connecting?: Connecting;
  /** Checks where a request comes from. */
  origins: MiddlewareHandler;
}

const CONTENT_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self' data:",
  "media-src 'self'",
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join("; ");

const OPEN_PATHS = ["/style.css", "/script.js", "/sign-in/*", "/signed-in", "/sign-out"];

const strictHeaders = secureHeaders({
  // With no-referrer, browsers send our own forms with `Origin: null`.
  referrerPolicy: "same-origin",
  // HSTS applies to the whole host, so it is left to whatever terminates TLS.
  strictTransportSecurity: false,
});

/** An app whose `pages` need a sign-in. Other paths are left to a host application. */
export function areaApp(area: Area, pages: string[], parts: PageParts): Hono<Env> {
  const { settings, log, origins } = parts;
  const app = new Hono<Env>();
  const prefix = publicPath(settings);
  const publicOrigin = settings.publicUrl && new URL(settings.publicUrl).origin;

  app.onError((thrown, c) => {
    if (thrown instanceof HTTPException) return thrown.getResponse();
    if (thrown instanceof Challenge) return challengePage(c, settings, thrown);
    const { status, message } = refusalOf(thrown, log);
    const from = cameFrom(c);
    // A refused form post is explained on the page that it came from. The script shows its own
    // errors.
    const isPress = c.req.method === "POST" && !c.req.header("x-refresh");
    if (from && isPress) return redirect(c, from, message, "problem");
    const [home] = pagesOf(c);
    const back = from ?? (home && c.var.base + home[1]);
    return page(c, "Problem", <Problem message={message} back={back} />, status);
  });

  const locate: MiddlewareHandler<Env> = async (c, next) => {
    const mount = encodeURI(basePath(c));
    // A proxy may have taken the public URL's path off the request.
    c.set("root", prefix || mount.slice(0, -`/${area}`.length));
    enterArea(c, area);
    c.set("hasConnections", parts.connecting !== undefined);
    c.set("canList", parts.tasks.canList);
    c.set("path", c.var.base + new URL(c.req.url).pathname.slice(mount.length));
    c.header("cache-control", "no-store");
    await next();
    // A task's file comes with a policy that is stricter still.
    if (!c.res.headers.has("content-security-policy"))
      c.res.headers.set("content-security-policy", CONTENT_POLICY);
  };
  const ownForms = csrf({
    origin: (origin, c) => origin === publicOrigin || origin === new URL(c.req.url).origin,
  });
  const withinLimit = bodyLimit({ maxSize: settings.maxBodySize });
  for (const path of pages.includes("*") ? pages : [...OPEN_PATHS, ...pages])
    app.use(path, origins, locate, strictHeaders, ownForms, withinLimit);

  app.get("/style.css", (c) => c.body(STYLE, 200, { "content-type": "text/css" }));
  app.get("/script.js", async (c) =>
    c.body(await pageScript(), 200, { "content-type": "text/javascript" }),
  );
  app.route("/", signInRoutes(parts));
  if (settings.oauthClientId) app.route("/", issuerRoutes(area, parts));
  for (const path of pages) app.use(path, requireSignIn(parts));
  return app;
}
