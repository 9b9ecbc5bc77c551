import type { FC } from "hono/jsx";
import type { TaskLog } from "../../logs/store.js";
import type { CurrentTask } from "../../operator/overview.js";
import { fitText } from "../../text.js";
import { Time } from "../time.js";
import { MOST_SHOWN, RawJson } from "./data.js";
import { LogLines } from "./log.js";

/** What went wrong, if the task ended badly or is waiting to try again. */
export function causeOf(task: CurrentTask): string | undefined {
  if (task.status !== "failed" && !task.isError && task.phase !== "backing off") return undefined;
  return task.lastError ?? task.statusMessage ?? task.error?.message ?? "No cause was given.";
}

type Props = { url: string; task: CurrentTask; step: string | null; logs: TaskLog[] };

const LINES_SHOWN = 5;

export const Cause: FC<Props> = ({ url, task, step, logs }) => {
  const cause = causeOf(task);
  if (cause === undefined) return null;
  const ended = task.status === "failed" ? "Failed" : "Returned an error result";
  const lines = logs.filter(({ attempt }) => attempt === task.attempt);
  // Match the stack to the cause: the task may have survived an earlier, unrelated failure.
  const stack = lines.findLast(
    (line) => line.stack && line.message.includes(cause.slice(0, 200)),
  )?.stack;
  const last = lines.filter((line) => !line.stack).slice(-LINES_SHOWN);
  return (
    <section id="cause" class="cause">
      <h2>
        {task.finishedAt ? ended : "Backing off"}
        {step !== null && ` in the step "${step}"`}
      </h2>
      <p class="text">{fitText(cause, MOST_SHOWN)}</p>
      {task.wakeAt && (
        <p class="muted">
          It is tried again at <Time at={task.wakeAt} />.
        </p>
      )}
      {stack && (
        <details open>
          <summary>Stack</summary>
          <pre>{stack}</pre>
        </details>
      )}
      {last.length > 0 && (
        <details open>
          <summary>What it logged last</summary>
          <LogLines list="last" lines={last} />
        </details>
      )}
      {task.error && <RawJson value={task.error} download={`${url}/error.json`} />}
    </section>
  );
};
