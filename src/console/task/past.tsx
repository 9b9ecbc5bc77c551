// A task's attempts, steps and events.
import type { FC } from "hono/jsx";
import { formatDuration } from "../../operator/elapsed.js";
import {
  type AttemptLine,
  type EventLine,
  type StepLine,
  type Stretch,
  VALUE_SHOWN,
} from "../../operator/past.js";
import { fitText } from "../../text.js";
import { Time } from "../time.js";
import { Pager, type Place } from "./pager.js";

const MESSAGE_SHOWN = 500;

type Paged<Row, More = object> = FC<{ place: Place; stretch: Stretch<Row> } & More>;

export const Attempts: Paged<AttemptLine> = ({ place, stretch }) =>
  stretch.total === 0 ? null : (
    <section id="attempts">
      <h2>Attempts</h2>
      <Pager place={place} list="attempts" stretch={stretch} />
      <table class="cards">
        <tbody>
          {stretch.rows.map(({ attempt, startedAt, endedAt, ending, message }) => {
            const state = ending === "retrying" ? "failed" : ending;
            return (
              <tr id={`attempt-${attempt}`}>
                <th>{attempt}</th>
                <td>
                  <span class={`state ${state ?? "working"}`}>
                    {state?.replace("_", " ") ?? "under way"}
                  </span>
                </td>
                <td class="number">
                  {endedAt && formatDuration(endedAt.getTime() - startedAt.getTime())}
                </td>
                <td class="line wide">{fitText(message ?? "", MESSAGE_SHOWN)}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </section>
  );

export const Steps: Paged<StepLine, { final: boolean }> = ({ place, stretch, final }) =>
  stretch.total === 0 ? null : (
    <section id="steps">
      <h2>Steps and waits</h2>
      <Pager place={place} list="steps" stretch={stretch} />
      <table class="cards">
        <tbody>
          {stretch.rows.map(({ kind, name, state, message, value }) => {
            const query = new URLSearchParams({ kind, name });
            const failed = kind === "failure";
            const stands = final && state === "waiting" ? "unfinished" : state.replace("_", " ");
            return (
              <tr id={`step-${query}`}>
                <th class="name">{name}</th>
                <td class="muted">{failed ? "step" : kind}</td>
                <td class={failed ? "bad" : undefined}>{failed ? "failed" : stands}</td>
                <td class="line wide">
                  {failed || value === null ? (
                    (failed || stands === "waiting") && fitText(message ?? "", MESSAGE_SHOWN)
                  ) : (
                    <code>{fitText(value, VALUE_SHOWN)}</code>
                  )}
                  {value !== null && (failed || value.length > VALUE_SHOWN) && (
                    <>
                      {" "}
                      <a href={`${place.url}/step.json?${query}`}>Download</a>
                    </>
                  )}
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </section>
  );

export const Timeline: Paged<EventLine> = ({ place, stretch }) => (
  <section id="history">
    <h2>History</h2>
    <Pager place={place} list="history" stretch={stretch} />
    <ol class="timeline">
      {stretch.rows.map(({ id, event, at, actor, dbUser, message }) => (
        <li id={`event-${id}`} class={event}>
          <strong>{event.replace("_", " ")}</strong> {fitText(message ?? "", MESSAGE_SHOWN)}
          <small class="muted">
            <Time at={at} /> · {actor}&nbsp;({dbUser})
          </small>
        </li>
      ))}
    </ol>
  </section>
);
