// The operator API's lists of hooks and webhook subscriptions.
import { Hono } from "hono";
import type { Database } from "../db/database.js";
import { listSubscriptions } from "../events/list-subscriptions.js";
import { readHooks } from "../events/overview.js";

export function eventRoutes(db: Database): Hono {
  const api = new Hono();
  api.get("/hooks", async (c) => c.json({ hooks: await readHooks(db) }));
  api.get("/subscriptions", async (c) => c.json(await listSubscriptions(db, c.req.query())));
  return api;
}
