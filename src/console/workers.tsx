// The page that shows the workers, other MCP servers, hooks, webhooks, and the sealing of the history.
import { Hono } from "hono";
import type { FC } from "hono/jsx";
import { readSealLag, type SealLag } from "../audit/lag.js";
import type { Database } from "../db/database.js";
import { readFailingWebhooks, readHooks } from "../events/overview.js";
import { readServers, type ServerStatus } from "../gateway/status.js";
import { countOf } from "../operator/count.js";
import { ageOf, formatDuration } from "../operator/elapsed.js";
import {
  type LeftBehind,
  readLeftBehind,
  readWorkers,
  type WorkerLoad,
} from "../operator/fleet.js";
import { recounted } from "../operator/recount.js";
import { FailingWebhooks, Hooks } from "./events.js";
import type { Mounted } from "./layout.js";
import { WhereTasksWent } from "./left-behind.js";
import { type Env, page } from "./page.js";
import { listUrl } from "./task-table.js";

export function workersRoutes(db: Database): Hono<Env> {
  const countLeftBehind = recounted(
    () => readLeftBehind(db),
    (left) => left.reduce((sum, { tasks }) => sum + tasks, 0),
  );

  return new Hono<Env>().get("/workers", async (c) => {
    const [workers, servers, hooks, webhooks, lag] = await Promise.all([
      readWorkers(db),
      readServers(db),
      readHooks(db),
      readFailingWebhooks(db),
      readSealLag(db),
    ]);
    const left = workers.every(({ alive }) => alive) ? [] : (await countLeftBehind()).value;
    const content = (
      <div id="fleet" data-live="2000">
        <h1>Workers</h1>
        <Workers base={c.var.base} workers={workers} left={left} />
        <Servers servers={servers} />
        <Hooks base={c.var.base} hooks={hooks} />
        <FailingWebhooks webhooks={webhooks} />
        <Sealing lag={lag} />
      </div>
    );
    return page(c, "Workers", content);
  });
}

const Workers: FC<Mounted & { workers: WorkerLoad[]; left: LeftBehind[] }> = ({
  base,
  workers,
  left,
}) => (
  <section id="workers">
    {workers.length === 0 ? (
      <p class="empty">
        No worker is running. Start one with <code>taskledger worker</code>.
      </p>
    ) : (
      <table class="cards">
        <thead>
          <tr>
            <th>Worker</th>
            <th>State</th>
            <th>Load</th>
            <th class="number">Started</th>
            <th class="number">Last seen</th>
            <th>Tools</th>
          </tr>
        </thead>
        <tbody>
          {workers.map((worker) => (
            <Worker
              base={base}
              worker={worker}
              left={left.filter((each) => each.worker === worker.id)}
            />
          ))}
        </tbody>
      </table>
    )}
  </section>
);

const Worker: FC<Mounted & { worker: WorkerLoad; left: LeftBehind[] }> = ({
  base,
  worker: { id, alive, running, concurrency, startedAt, seenAt, tools },
  left,
}) => (
  <>
    <tr id={`worker-${id}`}>
      <td class="name">
        <a href={listUrl(base, { worker: id })}>{id}</a>
      </td>
      <td>
        <span class={alive ? "state completed" : "state failed"}>{alive ? "alive" : "gone"}</span>
      </td>
      <td class="load">
        <meter value={running} max={concurrency} aria-label="Load" />{" "}
        <a href={running > 0 ? listUrl(base, { heldBy: id }) : undefined}>
          {running} of {concurrency}
        </a>
      </td>
      <td class="number" data-label="Started">
        {ageOf(startedAt)} ago
      </td>
      <td class="number" data-label="Last seen">
        {ageOf(seenAt)} ago
      </td>
      <td class="line muted">{tools.join(", ")}</td>
    </tr>
    {left.length > 0 && (
      <tr id={`left-by-${id}`} class="left-behind">
        <td colspan={6}>
          <WhereTasksWent base={base} worker={id} left={left} />
        </td>
      </tr>
    )}
  </>
);

const SERVER_TONES = {
  starting: "working",
  up: "completed",
  unresponsive: "failed",
  down: "failed",
  skipped: "",
  "on demand": "",
};

const Servers: FC<{ servers: (ServerStatus & { process: string })[] }> = ({ servers }) =>
  servers.length === 0 ? null : (
    <section id="servers">
      <h2>Other servers</h2>
      <table class="cards">
        <thead>
          <tr>
            <th>Server</th>
            <th>State</th>
            <th class="number">For</th>
            <th class="number">Tools</th>
            <th class="number">Owners</th>
            <th class="number">Restarts</th>
            <th>Message</th>
          </tr>
        </thead>
        <tbody>
          {servers.map(
            ({ name, process, state, since, tools, owners, restarts, message, stderr }) => (
              <tr id={`server-${new URLSearchParams({ name, process })}`}>
                <td class="name">
                  {name} <small class="muted">{process}</small>
                </td>
                <td>
                  <span class={`state ${SERVER_TONES[state]}`}>{state}</span>
                </td>
                <td class="number" data-label="For">
                  {ageOf(since)}
                </td>
                <td class="number" data-label="Tools">
                  {tools}
                </td>
                <td class="number" data-label="Owners">
                  {owners}
                </td>
                <td class="number" data-label="Restarts">
                  {restarts}
                </td>
                <td class="line wide">
                  {message}
                  {stderr && (
                    <details>
                      <summary>Its last output</summary>
                      <pre>{stderr}</pre>
                    </details>
                  )}
                </td>
              </tr>
            ),
          )}
        </tbody>
      </table>
    </section>
  );

const Sealing: FC<{ lag: SealLag }> = ({ lag: { events, behindMs } }) => (
  <section id="sealing">
    <h2>Sealing</h2>
    {events === 0
      ? "All of the history is sealed."
      : `${countOf(events, "event")} to seal. The oldest is ${formatDuration(behindMs)} old.`}
  </section>
);
