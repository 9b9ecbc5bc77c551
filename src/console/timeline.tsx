// A task's past: its attempts, its steps and its events.
import type { FC } from "hono/jsx";
import type { TaskEvent, TaskStep } from "../store/overview.js";
import { formatDuration } from "../task/elapsed.js";
import { fitText } from "../task/text.js";

const ATTEMPT_ENDINGS = ["completed", "failed", "cancelled", "retrying", "lease_lapsed"];

export const Time: FC<{ at: Date }> = ({ at }) => (
  <time datetime={at.toISOString()}>{at.toISOString().slice(0, 19).replace("T", " ")} UTC</time>
);

export const Attempts: FC<{ history: TaskEvent[] }> = ({ history }) => {
  const starts = history.filter(({ event }) => event === "started");
  const endings = history.filter(({ event }) => ATTEMPT_ENDINGS.includes(event));
  return starts.length === 0 ? null : (
    <section class="scrolls">
      <h2>Attempts</h2>
      <table>
        <tbody>
          {starts.map(({ attempt, at }) => {
            const end = endings.find((ending) => ending.attempt === attempt);
            const ending = end?.event === "retrying" ? "failed" : end?.event;
            return (
              <tr>
                <th>{attempt}</th>
                <td>
                  <span class={`state ${ending ?? "working"}`}>
                    {ending?.replace("_", " ") ?? "under way"}
                  </span>
                </td>
                <td class="number">{end && formatDuration(end.at.getTime() - at.getTime())}</td>
                <td class="wide">{end?.message}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </section>
  );
};

export const Steps: FC<{ steps: TaskStep[] }> = ({ steps }) =>
  steps.length === 0 ? null : (
    <section class="scrolls">
      <h2>Steps and waits</h2>
      <table>
        <tbody>
          {steps.map(({ kind, name, state, value }) => (
            <tr>
              <th>{name}</th>
              <td class="muted">{kind}</td>
              <td>{state.replace("_", " ")}</td>
              <td class="wide">
                {value !== null && <code>{fitText(JSON.stringify(value), 200)}</code>}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );

export const Timeline: FC<{ history: TaskEvent[] }> = ({ history }) => (
  <section>
    <h2>History</h2>
    <ol class="timeline">
      {history.map(({ event, at, actor, dbUser, message }) => (
        <li class={event}>
          <strong>{event.replace("_", " ")}</strong> {message}
          <small class="muted">
            <Time at={at} /> · {actor}&nbsp;({dbUser})
          </small>
        </li>
      ))}
    </ol>
  </section>
);
