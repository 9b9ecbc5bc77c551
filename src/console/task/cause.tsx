import type { FC } from "hono/jsx";
import type { TaskLog } from "../../logs/store.js";
import type { CurrentTask } from "../../operator/overview.js";
import { describeCalls } from "../../operator/wording.js";
import { fitText } from "../../text.js";
import { Time } from "../time.js";
import { Bounded, MOST_SHOWN, RawJson } from "./data.js";
import { LogLines } from "./log.js";

/** What went wrong, if the task ended badly or is waiting to try again. */
export function causeOf(task: CurrentTask): string | undefined {
  if (task.status !== "failed" && !task.isError && task.phase !== "backing off") return undefined;
  return task.lastError ?? task.statusMessage ?? task.error?.message ?? "No cause was given.";
}

type Props = { url: string; task: CurrentTask; logs: TaskLog[] };

const LINES_SHOWN = 5;

export const Cause: FC<Props> = ({ url, task, logs }) => {
  const cause = causeOf(task);
  if (cause === undefined) return null;
  const ended = task.status === "failed" ? "Failed" : "Returned an error result";
  const lines = logs.filter(({ attempt }) => attempt === task.attempt);
  // The task may have survived the failure of another step.
  const steps = [null, ...task.failedIn.map(({ name }) => name)];
  const stack = lines.findLast((line) => line.stack && steps.includes(line.step))?.stack;
  const last = lines.filter((line) => !line.stack).slice(-LINES_SHOWN);
  return (
    <section id="cause" class="cause">
      <h2>
        {task.finishedAt ? ended : "Backing off"}
        {task.failedIn.length > 0 && ` in ${describeCalls(task.failedIn)}`}
      </h2>
      <Bounded name="Cause">
        <p class="text">{fitText(cause, MOST_SHOWN)}</p>
      </Bounded>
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
          <Bounded name="What it logged last" fromEnd>
            <LogLines list="last" lines={last} />
          </Bounded>
        </details>
      )}
      {task.error && <RawJson value={task.error} download={`${url}/error.json`} />}
    </section>
  );
};

export const PROCEED_EFFECT =
  "A task that proceeds goes on in the present code, and its new steps run even where it had already been.";

export const Diverged: FC<{ url: string; task: CurrentTask }> = ({ url, task }) => (
  <section id="diverged" class="cause">
    <h2>Diverged</h2>
    <p class="text">{task.note}</p>
    <p class="muted">
      It goes on by itself once a worker's code fits. Its deadline does not run meanwhile.
    </p>
    <form method="post" action={`${url}/proceed`}>
      <button type="submit">Proceed</button> <small class="muted">{PROCEED_EFFECT}</small>
    </form>
  </section>
);
