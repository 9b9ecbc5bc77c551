// The URLs of `ctx.callbackUrl`. docs/waiting.md is the reference.
import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { cors } from "hono/cors";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { CALLBACKS_PATH, callBack, isCallback } from "../signals/callbacks.js";
import { tooLarge } from "./body.js";
import { valueOfBody } from "./callback-body.js";
import { jsonErrors } from "./json-errors.js";

// Only paths that end in a token are ours: a host application may have its own under /callbacks.
const ROUTE = `${CALLBACKS_PATH}/:token{tlcb_[\\w-]{43}}` as const;

const unknown = (): LedgerError =>
  new LedgerError("not_found", "There is no such callback URL, or its task has been removed.");

/**
 * Host and Origin are not checked. Those checks protect what a browser could reach without a
 * secret, and here the token is the whole authority.
 */
export function callbackRoutes(db: Database, settings: Settings, log: Log): Hono {
  const app = new Hono().onError(jsonErrors(settings, log));
  const withinLimit = bodyLimit({
    maxSize: settings.maxBodySize,
    onError: () => Promise.reject(tooLarge(settings)),
  });

  app.use(ROUTE, cors({ allowMethods: ["POST"] }));
  app.use(ROUTE, async (c, next) => {
    c.header("cache-control", "no-store");
    c.header("x-robots-tag", "noindex");
    // The body is read only once the token is known.
    if (!(await isCallback(db, c.req.param("token")))) throw unknown();
    await next();
  });

  app.post(ROUTE, withinLimit, async (c) => {
    const body = await c.req.arrayBuffer().catch(() => {
      throw new LedgerError("invalid", "The request body was cut off.");
    });
    if (body.byteLength === 0 && Number(c.req.header("content-length")) > 0)
      throw new Error(
        "A callback's body was read before it got to taskledger. Mount ledger.app before any body parser.",
      );
    const value = await valueOfBody(c.req.header("content-type") ?? "", body, settings);
    const accepted = await callBack(db, c.req.param("token"), value);
    if (accepted === null) throw unknown();
    // A person has submitted a form.
    if (c.req.header("sec-fetch-mode") === "navigate") {
      return c.text(
        accepted
          ? "Received. You can close this page."
          : "This link has been used already, or is no longer waited for.",
      );
    }
    return c.json({ accepted });
  });

  app.get(ROUTE, (c) =>
    c.text("This is a callback URL, which takes a POST. Opening it has changed nothing."),
  );

  return app.all(ROUTE, (c) => {
    const error = { kind: "invalid", message: "A callback URL takes a POST." };
    return c.json({ error }, 405, { allow: "GET, HEAD, POST" });
  });
}
