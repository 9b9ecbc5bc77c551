import type { FC } from "hono/jsx";
import type { TaskLog } from "../../logs/store.js";
import { STRETCH, startOfStretch } from "../../operator/past.js";
import { fitText } from "../../text.js";
import { Time } from "../time.js";
import { Paged, type Place } from "./pager.js";

const TONES = { debug: "muted", info: "", warn: "warning", error: "bad" };
const FIELDS_SHOWN = 2000;

export const Log: FC<{ place: Place; logs: TaskLog[] }> = ({ place, logs }) => {
  const from = startOfStretch(logs.length, place.starts.log);
  const rows = logs.slice(from, from + STRETCH);
  return (
    <Paged place={place} list="log" title="Log" stretch={{ rows, from, total: logs.length }}>
      <LogLines list="log" lines={rows} />
    </Paged>
  );
};

export const LogLines: FC<{ list: string; lines: TaskLog[] }> = ({ list, lines }) => (
  <ol class="log">
    {lines.map(({ id, at, level, attempt, step, message, fields, stack }) => (
      <li id={`${list}-${id}`}>
        <span class={`text ${TONES[level]}`}>{message}</span>{" "}
        {fields && <code>{fitText(JSON.stringify(fields), FIELDS_SHOWN)}</code>}
        <small class="muted">
          <Time at={at} /> · {level} · attempt {attempt}
          {step !== null && ` · step ${step}`}
        </small>
        {stack && (
          <details>
            <summary>Stack</summary>
            <pre>{stack}</pre>
          </details>
        )}
      </li>
    ))}
  </ol>
);
