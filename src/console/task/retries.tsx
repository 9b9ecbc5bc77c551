import type { FC } from "hono/jsx";
import { countOf } from "../../operator/count.js";
import type { CurrentTask } from "../../operator/overview.js";
import type { StepLine, Stretch } from "../../operator/past.js";
import type { Standing } from "../../operator/standing.js";
import { describeCalls } from "../../operator/wording.js";
import type { Mounted } from "../layout.js";
import { State } from "../task-table.js";

type Props = Mounted & { task: CurrentTask; standing: Standing; steps: Stretch<StepLine> };

function effectOfResume({ stepsDone, failures }: Standing): string {
  const steps = stepsDone > 0 ? `its ${countOf(stepsDone, "finished step")}, and ` : "";
  const kept = failures.filter(({ kept }) => kept);
  const again = failures.filter(({ kept }) => !kept);
  return [
    `Keeps ${steps}any answers and children that succeeded.`,
    kept.length > 0 && `The failure of ${describeCalls(kept)} stands.`,
    again.length > 0
      ? `Runs ${describeCalls(again, "the unsuccessful children of")} again, and all that had not finished.`
      : "Runs all that had not finished.",
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * The buttons that resume or retry a finished task. Once used, one becomes a link to the new task.
 */
export const Retries: FC<Props> = ({ base, task, standing, steps }) => {
  const { refusals } = standing;
  const succeeded = task.status === "completed" && !task.isError;
  const names = new Set(
    steps.rows.flatMap(({ kind, name, refusal }) => (kind === "patch" || refusal ? [] : name)),
  );
  const canChoose =
    !succeeded &&
    !task.undoOf &&
    !refusals.resumeFrom &&
    !task.retries.some((each) => each.resumed);
  const ways = [
    {
      resume: true,
      // A refusal that applies to both buttons is shown once.
      wanted: !succeeded && !refusals.retry,
      refusal: refusals.resume,
      name: "Resume",
      taken: "Resumed as",
      effect: effectOfResume(standing),
    },
    {
      resume: false,
      wanted: true,
      refusal: refusals.retry,
      name: "Retry from the start",
      taken: "Retried as",
      effect:
        "Keeps only the arguments. Runs every step and child again, and asks each question again.",
    },
  ];
  const undoAgain = {
    resume: true,
    wanted: true,
    refusal: refusals.retry,
    name: "Undo again",
    taken: "Retried as",
    effect: "Tries again to undo the steps that were not undone.",
  };
  if (succeeded && refusals.retry && task.retries.length === 0) return null;
  return (
    <section id="retries" class="retries" aria-label="Run it again">
      {(task.undoOf ? [undoAgain] : ways).map(
        ({ resume, wanted, refusal, name, taken, effect }) => {
          const earlier = task.retries.filter((retry) => task.undoOf || retry.resumed === resume);
          if (earlier.length > 0) {
            return earlier.map((retry) => (
              <p id={`retry-${retry.id}`}>
                {taken} <a href={`${base}/tasks/${retry.id}`}>{retry.id}</a> <State task={retry} />
              </p>
            ));
          }
          if (!wanted) return null;
          return refusal ? (
            <p class="muted">{refusal}</p>
          ) : (
            <form method="post" action={`${base}/tasks/${task.id}/${resume ? "resume" : "retry"}`}>
              <button type="submit">{name}</button>
              <small class="muted">{effect}</small>
            </form>
          );
        },
      )}
      {task.undoOf && task.undoClosed !== true && (
        <form method="post" action={`${base}/tasks/${task.id}/proceed`}>
          <button type="submit">Give up</button>
          <small class="muted">
            Leaves those steps as they are, for when you have taken them back by hand.
          </small>
        </form>
      )}
      {canChoose && names.size > 0 && (
        <form method="post" action={`${base}/tasks/${task.id}/resume`}>
          <select name="from" aria-label="The step to run again" required>
            <option value="">Choose a step</option>
            {[...names].map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
          <button type="submit">Run again from there</button>
          <small class="muted">
            Keeps what came before that step. Runs it and all after it again.
            {steps.total > steps.rows.length &&
              " For other steps, turn the pages of Steps and waits."}
          </small>
        </form>
      )}
      {task.parentId && !refusals.retry && (
        <small class="warning">
          Its parent gets the new task's result only if you resume the parent too.
        </small>
      )}
    </section>
  );
};
