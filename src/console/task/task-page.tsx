import type { Child, FC } from "hono/jsx";
import type { FileSummary } from "../../files/store.js";
import type { TaskLog } from "../../logs/store.js";
import type { CurrentTask } from "../../operator/overview.js";
import type { EventLine, StepLine, Stretch, TaskAttempt } from "../../operator/past.js";
import type { Standing } from "../../operator/standing.js";
import type { TaskTimeline } from "../../operator/timeline.js";
import { describeUsage } from "../../operator/usage.js";
import { isFinal } from "../../task/task.js";
import type { Mounted } from "../layout.js";
import type { Refused } from "../question-form.js";
import { TaskQuestions } from "../questions/cards.js";
import type { Cards } from "../questions/read.js";
import { listUrl, State } from "../task-table.js";
import { Time } from "../time.js";
import { Cause, Diverged } from "./cause.js";
import { Bounded, Data, RawJson } from "./data.js";
import { Files, Output, type OutputTail } from "./files.js";
import { Log } from "./log.js";
import { MessageForm, type Unsent } from "./message-form.js";
import type { Place } from "./pager.js";
import { Attempts, History, Steps } from "./past.js";
import { Result } from "./result.js";
import { Retries } from "./retries.js";
import { Status } from "./status.js";
import { Timeline } from "./timeline.js";
import { Descendants, Tree } from "./tree.js";

type Props = Mounted & {
  task: CurrentTask;
  /** Once the task is final. */
  standing: Standing | undefined;
  timeline: TaskTimeline;
  files: Stretch<FileSummary>;
  starts: Place["starts"];
  attempts: Stretch<TaskAttempt>;
  steps: Stretch<StepLine>;
  history: Stretch<EventLine>;
  logs: TaskLog[];
  output: OutputTail;
  questions: Cards;
  takesMessages: boolean;
  refused?: Refused;
  unsent?: Unsent;
};

/** What can be pressed comes first. A finished task's cause may precede it, since that never changes. */
export const TaskPage: FC<Props> = (props) => {
  const { base, task, standing, starts, refused, unsent } = props;
  const url = `${base}/tasks/${task.id}`;
  const place = { url, starts };
  const final = isFinal(task.status);
  return (
    <div id="task" data-live={final ? "5000" : "1000"} data-source={(refused ?? unsent) && url}>
      <Heading url={url} task={task} />
      {(!final || task.tree[0]) && <Descendants base={base} top={task.tree[0]} />}
      {final && <Cause url={url} task={task} logs={props.logs} />}
      {standing && <Retries base={base} task={task} standing={standing} steps={props.steps} />}
      {(unsent || (props.takesMessages && task.phase !== "waiting for an outside worker")) && (
        <MessageForm action={`${url}/send`} steps={props.steps.rows} unsent={unsent} />
      )}
      <TaskQuestions cards={props.questions} action={`${url}/answer`} refused={refused} />
      {task.phase === "diverged" && <Diverged url={url} task={task} />}
      <Status task={task} />
      {!final && <Cause url={url} task={task} logs={props.logs} />}
      <div id="details" class="columns">
        <div>
          {task.result && <Result base={base} url={url} result={task.result} />}
          <section id="arguments" class="content">
            <h2>Arguments</h2>
            <Bounded name="Arguments">
              <Data value={task.arguments} download={`${url}/arguments.json`} />
            </Bounded>
            <RawJson value={task.arguments} download={`${url}/arguments.json`} />
          </section>
          <Files base={base} taskId={task.id} place={place} stretch={props.files} />
          {props.output.text && <Output base={base} taskId={task.id} tail={props.output} />}
        </div>
        <Facts base={base} task={task} />
      </div>
      <Timeline base={base} task={task} timeline={props.timeline} />
      <div id="lists" class="columns">
        <div>
          <Tree base={base} nodes={task.tree} />
          <Log place={place} logs={props.logs} />
          <Attempts place={place} stretch={props.attempts} isError={task.isError} />
          <Steps place={place} stretch={props.steps} final={final} />
        </div>
        <History place={place} stretch={props.history} />
      </div>
    </div>
  );
};

// No other button ever takes Cancel's place, so a double click cannot trigger another action.
const Heading: FC<{ url: string; task: CurrentTask }> = ({ url, task }) => (
  <div id="summary">
    <div class="heading">
      <div class="title">
        <h1>{task.undoOf ? `Undo of ${task.tool}` : task.tool}</h1> <State task={task} />
      </div>
      {!task.finishedAt && !task.undoOf && (
        <form method="post" action={`${url}/cancel`}>
          <button type="submit">Cancel task</button>
        </form>
      )}
    </div>
  </div>
);

const Facts: FC<Mounted & { task: CurrentTask }> = ({ base, task }) => {
  const time = (at: Date | null): Child => at && <Time at={at} />;
  const other = (id: string | null): Child => id && <a href={`${base}/tasks/${id}`}>{id}</a>;
  const { owner, schedule } = task;
  const facts: [string, Child][] = [
    ["Id", <code>{task.id}</code>],
    ["Owner", <a href={listUrl(base, { owner })}>{owner}</a>],
    ["Parent", other(task.parentId)],
    ["Retry of", other(task.retryOf)],
    ["Undo of", other(task.undoOf)],
    ["Undo", other(task.undoId)],
    ["Schedule", schedule && <a href={listUrl(base, { schedule })}>{schedule}</a>],
    ["Worker", task.worker],
    ["Tokens", task.usage && describeUsage(task.usage)],
    ["Created", time(task.createdAt)],
    ["Wakes", time(task.wakeAt)],
    ["Finished", time(task.finishedAt)],
    ["Deadline", !task.finishedAt && !task.undoOf && time(task.deadlineAt)],
    [task.phase === "expired" ? "Expired" : "Expires", time(task.expiresAt)],
  ];
  return (
    <section id="facts">
      <dl class="facts">
        {facts
          .filter(([, value]) => value)
          .map(([name, value]) => (
            <>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </>
          ))}
      </dl>
    </section>
  );
};
