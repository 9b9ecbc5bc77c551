// A task's attempts, steps and events.
import type { FC } from "hono/jsx";
import { formatDuration } from "../../operator/elapsed.js";
import {
  type EventLine,
  type StepLine,
  type Stretch,
  type TaskAttempt,
  VALUE_SHOWN,
} from "../../operator/past.js";
import { fitText } from "../../text.js";
import { Time } from "../time.js";
import { Paged, type Place } from "./pager.js";

const MESSAGE_SHOWN = 500;

type List<Row, More = object> = FC<{ place: Place; stretch: Stretch<Row> } & More>;

export const Attempts: List<TaskAttempt, { isError: boolean }> = ({ place, stretch, isError }) => (
  <Paged place={place} list="attempts" title="Attempts" stretch={stretch}>
    <table class="cards">
      <tbody>
        {stretch.rows.map(({ attempt, startedAt, endedAt, ending, message }) => {
          const isErrorResult = ending === "completed" && isError;
          const state = ending === "retrying" || isErrorResult ? "failed" : ending;
          return (
            <tr id={`attempt-${attempt}`}>
              <th>{attempt}</th>
              <td>
                <span class={`state ${state ?? "working"}`}>
                  {isErrorResult ? "error result" : (state?.replace("_", " ") ?? "under way")}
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
  </Paged>
);

export const Steps: List<StepLine, { final: boolean }> = ({ place, stretch, final }) => (
  <Paged place={place} list="steps" title="Steps and waits" stretch={stretch}>
    <table class="cards">
      <tbody>
        {stretch.rows.map(({ kind, name, state, message, value, overcome, childFailed }) => {
          const query = new URLSearchParams({ kind, name });
          const failed = kind === "failure";
          const stands = final && state === "waiting" ? "unfinished" : state.replace("_", " ");
          const ending = childFailed ? "a child failed" : failed ? "failed" : stands;
          return (
            <tr id={`step-${query}`}>
              <th class="name">{name}</th>
              <td class="muted">{failed ? "step" : kind}</td>
              <td class={overcome ? "muted" : failed || childFailed ? "bad" : undefined}>
                {overcome ? "failed at first" : ending}
              </td>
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
  </Paged>
);

export const History: List<EventLine> = ({ place, stretch }) => (
  <Paged place={place} list="history" title="History" stretch={stretch}>
    <ol class="history">
      {stretch.rows.map(({ id, event, at, actor, dbUser, message }) => (
        <li id={`event-${id}`} class={event}>
          <strong>{event.replace("_", " ")}</strong> {fitText(message ?? "", MESSAGE_SHOWN)}
          <small class="muted">
            <Time at={at} /> · {actor}&nbsp;({dbUser})
          </small>
        </li>
      ))}
    </ol>
  </Paged>
);
