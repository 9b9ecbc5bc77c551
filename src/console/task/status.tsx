// What a task is doing now. It changes by itself, so it lies below the page's buttons.
import type { FC } from "hono/jsx";
import { ageOf } from "../../operator/elapsed.js";
import type { CurrentTask } from "../../operator/overview.js";
import { STEPS_REPORTED } from "../../queue/report-steps.js";
import { noteOf } from "../task-table.js";
import { Time } from "../time.js";
import { causeOf } from "./cause.js";
import { Bounded } from "./data.js";

export const Status: FC<{ task: CurrentTask }> = ({ task }) => {
  const { runningSteps, progress, total, finishedAt, questions } = task;
  if (task.phase === "diverged") return null;
  const note = noteOf(task);
  const message = questions.length === 0 && causeOf(task) === undefined && task.statusMessage;
  const hasProgress = !finishedAt && progress !== null;
  if (!note && !message && !hasProgress && runningSteps.length === 0) return null;
  return (
    <section id="status" aria-label="Status">
      {hasProgress && (
        <progress
          aria-label="Progress"
          value={total ? progress : undefined}
          max={total ?? undefined}
        />
      )}
      {note && <p class="warning">{note}</p>}
      <Bounded name="Status">
        {runningSteps.map(({ name, since }) => (
          <p id={`running-${encodeURIComponent(name)}`}>
            In the step <strong>"{name}"</strong> for {ageOf(since)}{" "}
            <small class="muted">
              since <Time at={since} />
            </small>
          </p>
        ))}
        {runningSteps.length === STEPS_REPORTED && <p class="muted">It may be in more.</p>}
        {message && <p class="text">{message}</p>}
      </Bounded>
    </section>
  );
};
