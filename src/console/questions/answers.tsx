import type { FC } from "hono/jsx";
import { describeAnswer } from "../../questions/answer-text.js";
import type { GivenAnswer } from "../../questions/answers.js";
import type { Mounted } from "../layout.js";
import { TaskLink } from "../task-table.js";
import { Time } from "../time.js";

export const AnswersPage: FC<
  Mounted & { answers: GivenAnswer[]; more: boolean; linked: boolean }
> = ({ base, answers, more, linked }) => (
  <>
    <div class="heading">
      <h1>Your answers</h1>
      <a href={`${base}/approvals`}>Back to Approvals</a>
    </div>
    {answers.length === 0 ? (
      <p class="empty">
        None. An answer is listed while its task is kept, and while you are signed in with its
        scope.
      </p>
    ) : (
      <section id="answers">
        <AnswerList answers={answers} base={linked ? base : undefined} />
      </section>
    )}
    {more && <p class="muted">These are the latest {answers.length}.</p>}
  </>
);

/** With `base`, each answer links to its task. */
export const AnswerList: FC<{ answers: GivenAnswer[]; base?: string }> = ({ answers, base }) => (
  <ul class="answers">
    {answers.map((answer) => {
      const { taskId, name, tool, owner, answeredAt } = answer;
      const { asked, about, verb, said } = describeAnswer(answer);
      const tone = answer.refused ? "failed" : answer.action === "accept" ? "completed" : "";
      return (
        <li id={`answer-${taskId}-${encodeURIComponent(name)}`}>
          <span class={`state ${tone}`}>{verb}</span> {asked}
          {about && <code class="summary">{about}</code>}
          {said && <code class="summary">Your answer: {said}</code>}
          <small class="muted">
            <Time at={answeredAt} /> · for {owner} ·{" "}
            {base === undefined ? (
              <>
                {tool} <code>{taskId}</code>
              </>
            ) : (
              <TaskLink base={base} id={taskId} tool={tool} />
            )}
          </small>
        </li>
      );
    })}
  </ul>
);
