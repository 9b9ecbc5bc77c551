import { type Context, Hono } from "hono";
import type { Database } from "../db/database.js";
import { answersOf } from "../questions/answers.js";
import type { Settings } from "../settings.js";
import { takeAnswer } from "./answer.js";
import { InboxPage } from "./inbox-page.js";
import { type Env, page, redirect } from "./page.js";
import type { Refused } from "./question-form.js";
import { AnswersPage } from "./questions/answers.js";
import { readInboxCards } from "./questions/read.js";
import { issuerLink } from "./sign-in/form.js";
import { waitsForOtherScope } from "./sign-in/scopes.js";

// Larger questions would be read whole at each refresh.
const MOST_STORED_BYTES = 100_000;

export function inboxRoutes(db: Database, settings: Settings): Hono<Env> {
  /** The inbox as it was asked for: whole, or for one task and its children. */
  function placeOf(c: Context<Env>): { task: string | undefined; url: string } {
    const task = c.req.query("task") || undefined;
    const query = task ? `?${new URLSearchParams({ task })}` : "";
    return { task, url: `${c.var.base}/approvals${query}` };
  }

  async function show(c: Context<Env>, refused?: Refused): Promise<Response> {
    const { base, visitor, askedApprovers } = c.var;
    const { task, url } = placeOf(c);
    const signInAgain = settings.oauthClientId && issuerLink(c, settings, url);
    const { cards, since } = await readInboxCards(db, c, task);
    const from = `${url}${task ? "&" : "?"}since=${since}`;
    const { answers } = task
      ? { answers: [] }
      : await answersOf(db, visitor, { limit: 5 }, MOST_STORED_BYTES);
    const mayBeMissing =
      askedApprovers !== undefined &&
      (await waitsForOtherScope(db, [...askedApprovers, ...visitor.scopes], task));
    // A link was followed. The new sign-in asks for every open approval's scope, so it happens once.
    const isLink = task && c.req.method === "GET" && !c.req.header("x-refresh");
    if (mayBeMissing && signInAgain && isLink && cards.open.length === 0)
      return c.redirect(signInAgain);
    const parts = {
      base,
      url,
      task,
      visitor,
      cards,
      from,
      answers,
      refused,
      signInAgain,
      mayBeMissing,
    };
    return page(c, "Approvals", <InboxPage {...parts} />, refused ? 400 : 200);
  }

  return new Hono<Env>()
    .get("/approvals", (c) => show(c))
    .get("/answers", async (c) => {
      const { base, visitor } = c.var;
      const found = await answersOf(db, visitor, { limit: 100 }, MOST_STORED_BYTES);
      const linked = visitor.role !== "approver";
      return page(c, "Your answers", <AnswersPage {...{ base, linked, ...found }} />);
    })
    .post("/approvals", async (c) => {
      const form = new URLSearchParams(await c.req.text());
      const [id = "", ...name] = (form.get("question") ?? "").split("/");
      const taken = await takeAnswer(db, c.var.visitor, { id, name: name.join("/"), form });
      return typeof taken === "string" ? redirect(c, placeOf(c).url, taken) : show(c, taken);
    });
}
