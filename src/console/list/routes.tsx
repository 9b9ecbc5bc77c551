import { Hono } from "hono";
import type { Database } from "../../db/database.js";
import { LedgerError } from "../../errors.js";
import { BULK_ACTIONS, headline, VERBS } from "../../operator/bulk-words.js";
import { readTools } from "../../operator/fleet.js";
import { listOptions } from "../../operator/overview.js";
import { type Env, page, redirect } from "../page.js";
import { Ignored, knownIn, queryOf } from "../query.js";
import { listUrl } from "../task-table.js";
import { bulkUrl, Confirmation } from "./confirmation.js";
import { FilterForm } from "./filter-form.js";
import { List } from "./list.js";

const EXPIRED = "That count has expired, so nothing was changed just now. Here is a new one.";

function ifExpired(error: unknown): undefined {
  if (!(error instanceof LedgerError && error.kind === "not_found")) throw error;
}

export function listRoutes(db: Database): Hono<Env> {
  const app = new Hono<Env>();

  app.get("/tasks", async (c) => {
    const { base, operator } = c.var;
    const given = queryOf(c);
    if (Object.keys(c.req.query()).some((name) => !(name in given)))
      return c.redirect(listUrl(base, given));
    const { query, unknown } = knownIn(given, listOptions.shape);
    const [tools, found] = await Promise.all([
      readTools(db),
      operator.list(query).catch((error) => {
        if (error instanceof LedgerError && error.kind === "invalid") return error;
        throw error;
      }),
    ]);
    const refused = found instanceof LedgerError;
    const content = (
      <>
        <h1>Tasks</h1>
        <FilterForm base={base} filter={query} tools={tools.map((tool) => tool.name)} />
        <Ignored names={unknown} />
        {refused ? (
          <p class="problem" role="alert">
            {found.message}
          </p>
        ) : (
          <List base={base} query={query} found={found} offersChanges={unknown.length === 0} />
        )}
      </>
    );
    return page(c, "Tasks", content, refused ? 400 : 200);
  });

  for (const action of BULK_ACTIONS) {
    // A selection has its own URL, so that a refresh or Back shows the same tasks.
    app.get(`/bulk/${action}`, async (c) => {
      const filter = queryOf(c);
      const { selection } = await c.var.operator.select(action, filter);
      return c.redirect(bulkUrl(c.var.base, action, filter, selection), 303);
    });

    app.get(`/bulk/${action}/:selection`, async (c) => {
      const { base, operator } = c.var;
      const [filter, selection] = [queryOf(c), c.req.param("selection")];
      const progress = await operator.progress(action, filter, selection).catch(ifExpired);
      if (!progress) return redirect(c, bulkUrl(base, action, filter), EXPIRED);
      const content = <Confirmation {...{ base, action, filter, selection, ...progress }} />;
      return page(c, `${VERBS[action].verb} tasks`, content);
    });

    app.post(`/bulk/${action}/:selection`, async (c) => {
      const { base, operator } = c.var;
      const [filter, selection] = [queryOf(c), c.req.param("selection")];
      const progress = await operator.changeMatching(action, filter, selection).catch(ifExpired);
      if (!progress) return redirect(c, bulkUrl(base, action, filter), EXPIRED);
      // That page says which tasks were not changed, and why.
      if (progress.outcome.count < progress.counts.count)
        return c.redirect(bulkUrl(base, action, filter, selection), 303);
      return redirect(c, listUrl(base, filter), headline(action, progress.outcome));
    });
  }
  return app;
}
