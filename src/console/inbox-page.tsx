import type { FC } from "hono/jsx";
import type { Visitor } from "../auth/visitor.js";
import type { Approval } from "../questions/store.js";
import type { Mounted } from "./layout.js";
import { QuestionForm, type Refused } from "./question-form.js";
import { Time } from "./time.js";

interface Inbox extends Mounted {
  visitor: Visitor;
  approvals: Approval[];
  more: boolean;
  refused?: Refused;
}

/** The only page that an approver sees. A form names its question as "<task id>/<name>". */
export const InboxPage: FC<Inbox> = ({ base, visitor, approvals, more, refused }) => (
  <>
    <h1>Approvals</h1>
    {visitor.role === "host" ? (
      <p class="warning">
        Authentication is off, so anyone on this machine can answer these, their own tasks' too.
        With it on, only someone else who has the scope can.
      </p>
    ) : (
      <p class="muted">
        You are {visitor.owner}. These are the questions of other people's tasks for your scopes:{" "}
        {visitor.scopes.join(", ")}.
      </p>
    )}
    <div id="approvals" data-live="2000">
      {approvals.length === 0 && <p>Nothing waits for your approval.</p>}
      {approvals.map((approval) => (
        <QuestionForm
          action={`${base}/approvals`}
          question={{ ...approval, name: `${approval.taskId}/${approval.name}` }}
          refused={refused}
        >
          <Origin base={base} approval={approval} linked={visitor.role !== "approver"} />
        </QuestionForm>
      ))}
      {more && <p class="muted">These are the oldest. More will show as they are answered.</p>}
    </div>
  </>
);

const Origin: FC<Mounted & { approval: Approval; linked: boolean }> = ({
  base,
  approval: { taskId, tool, owner, askedAt, closesAt },
  linked,
}) => (
  <p>
    <strong>{owner}</strong> asked, with{" "}
    {linked ? <a href={`${base}/tasks/${taskId}`}>{tool}</a> : <strong>{tool}</strong>}, on{" "}
    <Time at={askedAt} />.{" "}
    {closesAt && (
      <>
        It closes on <Time at={closesAt} />.
      </>
    )}
  </p>
);
