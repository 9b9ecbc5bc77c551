import { type Context, Hono } from "hono";
import { z } from "zod";
import type { Database } from "../../db/database.js";
import { LedgerError, parseInput } from "../../errors.js";
import { BULK_ACTIONS, readClock } from "../../operator/bulk.js";
import { countOf } from "../../operator/count.js";
import { readTools } from "../../operator/fleet.js";
import { type Env, page, redirect } from "../page.js";
import { listUrl } from "../task-table.js";
import { Confirmation, WORDS } from "./confirmation.js";
import { FilterForm, type Query } from "./filter-form.js";
import { List } from "./list.js";

const confirmed = z.object({ asOf: z.coerce.number().positive().max(1e11) });

/** Drops empty values, since a form also submits the fields that were left blank. */
function queryOf(c: Context): Query {
  const given = Object.entries(c.req.query()).map(([name, value]) => [name, value.trim()]);
  return Object.fromEntries(given.filter(([, value]) => value));
}

export function listRoutes(db: Database): Hono<Env> {
  const app = new Hono<Env>();

  app.get("/tasks", async (c) => {
    const { base, operator } = c.var;
    const query = queryOf(c);
    if (Object.values(c.req.query()).includes("")) return c.redirect(listUrl(base, query));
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
        {refused ? (
          <p class="problem" role="alert">
            {found.message}
          </p>
        ) : (
          <List base={base} query={query} found={found} />
        )}
      </>
    );
    return page(c, "Tasks", content, refused ? 400 : 200);
  });

  for (const action of BULK_ACTIONS) {
    app.get(`/bulk/${action}`, async (c) => {
      const filter = queryOf(c);
      const asOf = await readClock(db);
      const count = await c.var.operator.changeMatching(action, filter, { asOf, dryRun: true });
      const content = <Confirmation {...{ base: c.var.base, action, filter, count, asOf }} />;
      return page(c, `${WORDS[action].verb} tasks`, content);
    });

    app.post(`/bulk/${action}`, async (c) => {
      const filter = queryOf(c);
      const { asOf } = parseInput(confirmed, await c.req.parseBody(), "form");
      const count = await c.var.operator.changeMatching(action, filter, { asOf });
      const { verb, done } = WORDS[action];
      const notice =
        count > 0
          ? `${done} ${countOf(count, "task")}.`
          : `No task was left to ${verb.toLowerCase()}. They may already have been ${done.toLowerCase()}.`;
      return redirect(c, listUrl(c.var.base, filter), notice);
    });
  }
  return app;
}
