import { Hono } from "hono";
import type { FC } from "hono/jsx";
import type { Database } from "../db/database.js";
import { ageOf } from "../operator/elapsed.js";
import { type Pause, setPaused } from "../operator/pauses.js";
import type { Mounted } from "./layout.js";
import { type Env, redirect } from "./page.js";
import { queryOf, withQuery } from "./query.js";

/** Unpause is elsewhere, in the list of pauses, so that a double click cannot undo a pause. */
export const PauseButton: FC<
  Mounted & Pick<Pause, "kind" | "name"> & { undo?: boolean; query?: Record<string, string> }
> = ({ base, kind, name, undo, query }) => (
  <form method="post" action={withQuery(`${base}/${kind}s/${undo ? "unpause" : "pause"}`, query)}>
    <input type="hidden" name="name" value={name} />
    <button type="submit" class="small" aria-label={`${undo ? "Unpause" : "Pause"} ${name}`}>
      {undo ? "Unpause" : "Pause"}
    </button>
  </form>
);

export const Pauses: FC<Mounted & { pauses: Pause[] }> = ({ base, pauses }) =>
  pauses.length === 0 ? null : (
    <section id="pauses" class="pauses">
      <h2>Paused</h2>
      {pauses.map(({ kind, name, pausedBy, pausedAt }) => (
        <div id={`pause-${kind}-${encodeURIComponent(name)}`} class="actions">
          <PauseButton base={base} kind={kind} name={name} undo />
          <span>
            The {kind} <strong>{name}</strong>{" "}
            <span class="muted">
              {pausedAt && `for ${ageOf(pausedAt)}`}
              {pausedBy && `, by ${pausedBy}`}
            </span>
          </span>
        </div>
      ))}
    </section>
  );

export function pauseRoutes(db: Database): Hono<Env> {
  const app = new Hono<Env>();
  for (const kind of ["tool", "schedule"]) {
    for (const action of ["pause", "unpause"]) {
      app.post(`/${kind}s/${action}`, async (c) => {
        const { base, visitor } = c.var;
        const name = String((await c.req.parseBody()).name ?? "");
        const target = kind === "tool" ? { tool: name } : { schedule: name };
        const { changed } = await setPaused(db, visitor.actor, target, action === "pause");
        const notice = changed ? `You ${action}d ${name}.` : `${name} was already ${action}d.`;
        return redirect(
          c,
          kind === "tool" ? base : withQuery(`${base}/schedules`, queryOf(c)),
          notice,
        );
      });
    }
  }
  return app;
}
