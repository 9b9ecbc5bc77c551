import type { FC } from "hono/jsx";
import { ADMIN_SCOPE, type Visitor } from "../auth/visitor.js";
import type { GivenAnswer } from "../questions/answers.js";
import { isTaskId } from "../task/id.js";
import type { Mounted } from "./layout.js";
import type { Refused } from "./question-form.js";
import { AnswerList } from "./questions/answers.js";
import { CardList, MoreQuestions } from "./questions/cards.js";
import type { Cards } from "./questions/read.js";

interface Inbox extends Mounted {
  url: string;
  /** Only this task's approvals are shown. */
  task: string | undefined;
  /** A sign-in at the issuer asks only for the scopes that are known by then. */
  signInAgain: string | undefined;
  /** An open approval needs a scope that this sign-in did not ask for. */
  mayBeMissing: boolean;
  visitor: Visitor;
  cards: Cards;
  /** What the next refresh fetches. */
  from: string;
  answers: GivenAnswer[];
  refused?: Refused;
}

/** The only page that an approver sees. A form names its question as "<task id>/<name>". */
export const InboxPage: FC<Inbox> = ({
  base,
  url,
  task,
  signInAgain,
  mayBeMissing,
  visitor,
  cards,
  from,
  answers,
  refused,
}) => (
  <>
    <div class="heading">
      <h1>Approvals</h1>
      <a href={`${base}/answers`}>Your answers</a>
    </div>
    {visitor.role === "host" ? (
      <p class="warning">
        Authentication is off, so anyone on this machine can answer these, their own tasks' too.
        With it on, only someone else who has the scope can.
      </p>
    ) : (
      <p class="muted">
        You are {visitor.owner}. These are the questions of other people's tasks for your scopes:{" "}
        {visitor.scopes.join(", ") || `none. The rest of the console needs ${ADMIN_SCOPE}`}.
      </p>
    )}
    {task && (
      <p>
        These are only for the task <code>{task}</code>.{" "}
        {visitor.role !== "approver" && isTaskId(task) && (
          <>
            <a href={`${base}/tasks/${task}`}>Open the task</a> ·{" "}
          </>
        )}
        <a href={`${base}/approvals`}>Show all approvals</a>
      </p>
    )}
    {signInAgain && (
      <p class="muted">
        Is a scope of yours missing? <a href={signInAgain}>Sign in again</a> to ask for it.
      </p>
    )}
    <div id="approvals" data-live="2000" data-from={from}>
      <div id="cards" data-steady="No longer open">
        <CardList cards={cards} action={url} refused={refused} />
      </div>
      {mayBeMissing && (
        <p class="warning" role="status">
          An approval waits for a scope that this sign-in did not ask for.{" "}
          <a href={signInAgain}>See if it is for you</a>
        </p>
      )}
      {cards.open.length === 0 && !mayBeMissing && (
        <p>
          Nothing waits for your approval.
          {task &&
            " This task's question may have been answered or closed. Or it is not for you: it needs the approvers' scope, and someone who did not start the task."}
        </p>
      )}
      <MoreQuestions cards={cards} />
      {/* New cards push this down, so it has no links. */}
      {answers.length > 0 && (
        <section id="answers">
          <h2>Your latest answers</h2>
          <AnswerList answers={answers} />
        </section>
      )}
    </div>
  </>
);
