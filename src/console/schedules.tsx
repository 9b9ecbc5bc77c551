import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import type { FC } from "hono/jsx";
import type { Database } from "../db/database.js";
import { scheduleOverview } from "../db/schema/views.js";
import { countOf } from "../operator/count.js";
import { ageOf } from "../operator/elapsed.js";
import { type Pause, readPauses } from "../operator/pauses.js";
import { localTime } from "../schedules/local-time.js";
import {
  listSchedules,
  runScheduleOnce,
  type ScheduleSummary,
  scheduleFilter,
} from "../schedules/store.js";
import type { Mounted } from "./layout.js";
import { type Env, page, redirect } from "./page.js";
import { PauseButton } from "./pause.js";
import { Ignored, knownIn, queryOf, withQuery } from "./query.js";
import { listUrl, State } from "./task-table.js";
import { Time } from "./time.js";

/** The page's search and cursor, which its forms come back to. */
type Place = Mounted & { query: Record<string, string> };

export function scheduleRoutes(db: Database): Hono<Env> {
  const app = new Hono<Env>();

  app.get("/schedules", async (c) => {
    const { base } = c.var;
    const { query, unknown } = knownIn(queryOf(c), scheduleFilter.shape);
    const { cursor, ...first } = query;
    const { limit, ...filter } = first;
    const filtered = Object.keys(filter).length > 0;
    const [{ schedules, total, nextCursor }, pauses] = await Promise.all([
      listSchedules(db, query),
      readPauses(db),
    ]);
    const content = (
      <>
        <h1>Schedules</h1>
        <SearchForm base={base} query={first} />
        <Ignored names={unknown} />
        <section id="schedules" data-live="5000">
          <h2>
            {countOf(total, "schedule")}{" "}
            {filtered && (
              <span class="muted">
                found · <a href={`${base}/schedules`}>Show all</a>
              </span>
            )}
          </h2>
          {schedules.length > 0 && <Schedules {...{ base, query, schedules, pauses }} />}
          {total === 0 && !filtered && (
            <p class="empty">
              There are none. Export a <code>defineSchedule</code> from the tools folder.
            </p>
          )}
          <nav id="pages" class="links" aria-label="Pages">
            {cursor && <a href={withQuery(`${base}/schedules`, first)}>First</a>}
            {nextCursor && (
              <a href={withQuery(`${base}/schedules`, { ...first, cursor: nextCursor })}>More</a>
            )}
          </nav>
        </section>
      </>
    );
    return page(c, "Schedules", content);
  });

  return app.post("/schedules/run", async (c) => {
    const form = await c.req.parseBody();
    const notice = (await runScheduleOnce(db, c.var.visitor.actor, form))
      ? `You started a run of ${form.name}.`
      : `That run of ${form.name} had already been started. Press Run now for another.`;
    return redirect(c, withQuery(`${c.var.base}/schedules`, queryOf(c)), notice);
  });
}

const SearchForm: FC<Place> = ({ base, query: { search, state, ...others } }) => (
  <search>
    <form method="get" action={`${base}/schedules`} class="schedule-search">
      <input name="search" value={search} aria-label="Search" placeholder="A name, tool or owner" />
      <select name="state" aria-label="State">
        <option value="">any state</option>
        {scheduleOverview.state.enumValues.map((choice) => (
          <option value={choice} selected={choice === state}>
            {choice}
          </option>
        ))}
      </select>
      {Object.entries(others).map(([name, value]) => (
        <input type="hidden" name={name} value={value} />
      ))}
      <button type="submit">Search</button>
    </form>
  </search>
);

const TONES = { active: "completed", paused: "retrying", retired: "", broken: "failed" };

const Schedules: FC<Place & { schedules: ScheduleSummary[]; pauses: Pause[] }> = ({
  schedules,
  pauses,
  ...place
}) => (
  <table class="cards schedules">
    <thead>
      <tr>
        <th>Schedule</th>
        <th>When</th>
        <th>Next</th>
        <th>Last run</th>
      </tr>
    </thead>
    <tbody>
      {schedules.map((schedule) => (
        <Row
          {...place}
          schedule={schedule}
          pause={pauses.find(({ kind, name }) => kind === "schedule" && name === schedule.name)}
        />
      ))}
    </tbody>
  </table>
);

const Row: FC<Place & { schedule: ScheduleSummary; pause: Pause | undefined }> = ({
  base,
  query,
  schedule,
  pause,
}) => {
  const { name, tool, owner, state, note, cron, timeZone, nextAt, lastAt } = schedule;
  const { lastTaskId, lastStatus, lastIsError } = schedule;
  const local = nextAt && localTime(nextAt, timeZone);
  return (
    <tr id={`schedule-${encodeURIComponent(name)}`}>
      <td class="name">
        <a href={listUrl(base, { schedule: name })}>{name}</a>
        <small class="muted">
          {tool}, for {owner}
        </small>
        <div class="buttons">
          <form method="post" action={withQuery(`${base}/schedules/run`, query)}>
            <input type="hidden" name="name" value={name} />
            <input type="hidden" name="token" value={randomUUID()} />
            <button type="submit" class="small" aria-label={`Run now: ${name}`}>
              Run now
            </button>
          </form>
          {/* Each has a place of its own, so that a second tap cannot undo the first. */}
          <div class={state === "active" ? undefined : "gone"}>
            <PauseButton {...{ base, name, query }} kind="schedule" />
          </div>
          <div class={pause ? undefined : "gone"}>
            <PauseButton {...{ base, name, query }} kind="schedule" undo />
          </div>
        </div>
      </td>
      <td class="line">
        <code>{cron}</code> <span class="muted">{timeZone}</span>
        <small>
          <span class={`state ${TONES[state]}`}>{state}</span>{" "}
          <span class="muted">
            {pause?.pausedAt && `for ${ageOf(pause.pausedAt)}`}
            {pause?.pausedBy && `, by ${pause.pausedBy}`}
          </span>
        </small>
        {note && <small class="warning">{note}</small>}
      </td>
      <td class="line" data-label="Next">
        {local && `${local} ${timeZone}`}
        {nextAt && local && (
          <small class="muted">
            <Time at={nextAt} />
          </small>
        )}
        {nextAt && !local && <Time at={nextAt} />}
      </td>
      <td class="line" data-label="Last run">
        {lastAt && <Time at={lastAt} />}
        {lastStatus && (
          <small>
            <a href={`${base}/tasks/${lastTaskId}`}>
              <State task={{ status: lastStatus, isError: lastIsError }} />
            </a>
          </small>
        )}
      </td>
    </tr>
  );
};
