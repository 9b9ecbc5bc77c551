import { type Context, Hono } from "hono";
import type { Database } from "../db/database.js";
import { inboxOf } from "../questions/approvals.js";
import { takeAnswer } from "./answer.js";
import { InboxPage } from "./inbox-page.js";
import { type Env, page, redirect } from "./page.js";
import type { Refused } from "./question-form.js";

export function inboxRoutes(db: Database): Hono<Env> {
  async function show(c: Context<Env>, refused?: Refused): Promise<Response> {
    const { base, visitor } = c.var;
    const parts = { base, visitor, ...(await inboxOf(db, visitor)), refused };
    return page(c, "Approvals", <InboxPage {...parts} />, refused ? 400 : 200);
  }

  return new Hono<Env>()
    .get("/approvals", (c) => show(c))
    .post("/approvals", async (c) => {
      const form = new URLSearchParams(await c.req.text());
      const [id = "", ...name] = (form.get("question") ?? "").split("/");
      const taken = await takeAnswer(db, c.var.visitor, { id, name: name.join("/"), form });
      if (typeof taken !== "string") return show(c, taken);
      return redirect(c, `${c.var.base}/approvals`, taken);
    });
}
