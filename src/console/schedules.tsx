import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import type { FC } from "hono/jsx";
import type { Database } from "../db/database.js";
import { readPauses } from "../operator/pauses.js";
import { listSchedules, runSchedule, type ScheduleSummary } from "../schedules/store.js";
import type { Mounted } from "./layout.js";
import { oncePerForm } from "./once.js";
import { type Env, page, redirect } from "./page.js";
import { PauseButton, Pauses } from "./pause.js";
import { listUrl } from "./task-table.js";
import { Time } from "./time.js";

export function scheduleRoutes(db: Database): Hono<Env> {
  const app = new Hono<Env>();
  const once = oncePerForm();

  app.get("/schedules", async (c) => {
    const { base } = c.var;
    const query = c.req.query();
    const [{ schedules, nextCursor }, pauses] = await Promise.all([
      listSchedules(db, query),
      readPauses(db),
    ]);
    const content = (
      <div id="schedules" data-live="5000">
        <h1>Schedules</h1>
        <Pauses base={base} pauses={pauses.filter(({ kind }) => kind === "schedule")} />
        <section id="list">
          {schedules.length > 0 ? (
            <Schedules base={base} schedules={schedules} />
          ) : (
            <p class="empty">
              There are none. Export a <code>defineSchedule</code> from the tools folder.
            </p>
          )}
          <nav class="links" aria-label="Pages">
            {query.cursor && <a href={`${base}/schedules`}>First</a>}
            {nextCursor && (
              <a href={`?${new URLSearchParams({ ...query, cursor: nextCursor })}`}>More</a>
            )}
          </nav>
        </section>
      </div>
    );
    return page(c, "Schedules", content);
  });

  return app.post("/schedules/run", async (c) => {
    const { name = "", token } = await c.req.parseBody();
    const id = await once(token ? [name, token] : undefined, () =>
      runSchedule(db, c.var.visitor.actor, String(name)),
    );
    return redirect(c, `${c.var.base}/tasks/${id}`, `You started this run of ${name}.`);
  });
}

const TONES = { active: "completed", paused: "retrying", retired: "", broken: "failed" };

const Schedules: FC<Mounted & { schedules: ScheduleSummary[] }> = ({ base, schedules }) => (
  <table class="cards">
    <thead>
      <tr>
        <th>Schedule</th>
        <th>State</th>
        <th>When</th>
        <th>Next</th>
        <th>Last run</th>
        <th aria-label="Actions" />
      </tr>
    </thead>
    <tbody>
      {schedules.map((schedule) => (
        <Row base={base} schedule={schedule} />
      ))}
    </tbody>
  </table>
);

const Row: FC<Mounted & { schedule: ScheduleSummary }> = ({ base, schedule }) => {
  const { name, tool, owner, state, note, cron, timeZone, nextAt, lastAt } = schedule;
  const { lastTaskId, lastStatus } = schedule;
  return (
    <tr id={`schedule-${encodeURIComponent(name)}`}>
      <td class="name">
        <a href={listUrl(base, { schedule: name })}>{name}</a>
        <small class="muted">
          {tool}, for {owner}
        </small>
        {note && <small class="warning">{note}</small>}
      </td>
      <td>
        <span class={`state ${TONES[state]}`}>{state}</span>
      </td>
      <td>
        <code>{cron}</code> <small class="muted">{timeZone}</small>
      </td>
      <td data-label="Next">{nextAt && <Time at={nextAt} />}</td>
      <td data-label="Last run">
        {lastAt && <Time at={lastAt} />}
        {lastStatus && (
          <>
            {" "}
            <a class={`state ${lastStatus}`} href={`${base}/tasks/${lastTaskId}`}>
              {lastStatus}
            </a>
          </>
        )}
      </td>
      <td>
        <div class="buttons">
          <form method="post" action={`${base}/schedules/run`}>
            <input type="hidden" name="name" value={name} />
            <input type="hidden" name="token" value={randomUUID()} />
            <button type="submit" class="small" aria-label={`Run now: ${name}`}>
              Run now
            </button>
          </form>
          {state === "active" && <PauseButton base={base} kind="schedule" name={name} />}
        </div>
      </td>
    </tr>
  );
};
