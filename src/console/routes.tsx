import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { basePath } from "hono/route";
import { secureHeaders } from "hono/secure-headers";
import { admitOperator } from "../auth/admit.js";
import type { Auth } from "../auth/auth.js";
import { Challenge } from "../auth/bearer.js";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import type { Messages } from "../messages/messages.js";
import { Operator } from "../operator/operator.js";
import { refusalOf } from "../operator/refusal.js";
import type { Settings } from "../settings.js";
import { inboxRoutes } from "./inbox-routes.js";
import { Problem } from "./layout.js";
import { listRoutes } from "./list/routes.js";
import { type Env, page } from "./page.js";
import { pauseRoutes } from "./pause.js";
import { queuesRoutes } from "./queues/routes.js";
import { scheduleRoutes } from "./schedules.js";
import { SCRIPT } from "./script.js";
import { signInPage, signInRoutes } from "./sign-in.js";
import { STYLE } from "./style.js";
import { downloadRoutes } from "./task/downloads.js";
import { taskRoutes } from "./task/routes.js";
import { workersRoutes } from "./workers.js";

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

const strictHeaders = secureHeaders({
  // With no-referrer, browsers send our own forms with `Origin: null`.
  referrerPolicy: "same-origin",
  // HSTS applies to the whole host, so it is left to whatever terminates TLS.
  strictTransportSecurity: false,
});

export function consoleRoutes(
  db: Database,
  auth: Auth,
  settings: Settings,
  log: Log,
  messages: Messages,
): Hono<Env> {
  const app = new Hono<Env>();

  app.onError((thrown, c) => {
    if (thrown instanceof HTTPException) return thrown.getResponse();
    if (thrown instanceof Challenge) return signInPage(c, thrown);
    const { status, message } = refusalOf(thrown, log);
    return page(c, "Problem", <Problem base={c.var.base} message={message} />, status);
  });

  app.use(async (c, next) => {
    c.set("base", basePath(c));
    await next();
    // A task's file comes with a policy that is stricter still.
    if (!c.res.headers.has("content-security-policy"))
      c.res.headers.set("content-security-policy", CONTENT_POLICY);
  });
  app.use(strictHeaders, csrf(), bodyLimit({ maxSize: settings.maxBodySize }));
  app.get("/style.css", (c) => c.body(STYLE, 200, { "content-type": "text/css" }));
  app.get("/script.js", (c) => c.body(SCRIPT, 200, { "content-type": "text/javascript" }));
  app.route("/", signInRoutes(auth, settings));
  app.route("/", inboxRoutes(db));

  // Approvers cannot reach the routes below.
  app.use(async (c, next) => {
    const { base, visitor } = c.var;
    if (visitor.role === "approver" && c.req.path.replace(/\/$/, "") === base)
      return c.redirect(`${base}/approvals`);
    c.set("operator", new Operator(db, settings, admitOperator(visitor)));
    return next();
  });
  app.route("/", queuesRoutes(db));
  app.route("/", listRoutes(db));
  app.route("/", taskRoutes(db, messages));
  app.route("/", downloadRoutes(db));
  app.route("/", scheduleRoutes(db));
  app.route("/", pauseRoutes(db));
  app.route("/", workersRoutes(db));

  return app.all("*", (c) => {
    if (c.req.path === `${c.var.base}/`) return c.redirect(c.var.base);
    throw new LedgerError("not_found", "The console has no such page.");
  });
}
