import type { Child, FC } from "hono/jsx";
import type { TaskLog } from "../../logs/store.js";
import type { CurrentTask } from "../../operator/overview.js";
import type { AttemptLine, EventLine, Standing, StepLine, Stretch } from "../../operator/past.js";
import { isFinal } from "../../task/task.js";
import type { Mounted } from "../layout.js";
import type { Refused } from "../question-form.js";
import { TaskQuestions } from "../questions/cards.js";
import type { Cards } from "../questions/read.js";
import { listUrl, noteOf, State } from "../task-table.js";
import { Time } from "../time.js";
import { Cause, causeOf, Diverged } from "./cause.js";
import { Data, RawJson } from "./data.js";
import { Files, Output, type OutputTail } from "./files.js";
import { Log } from "./log.js";
import { MessageForm, type Unsent } from "./message-form.js";
import type { Place } from "./pager.js";
import { Attempts, Steps, Timeline } from "./past.js";
import { Result } from "./result.js";
import { Retries } from "./retries.js";
import { Tree } from "./tree.js";

type Props = Mounted & {
  task: CurrentTask;
  standing: Standing;
  runsOnWorker: boolean;
  starts: Place["starts"];
  attempts: Stretch<AttemptLine>;
  steps: Stretch<StepLine>;
  history: Stretch<EventLine>;
  logs: TaskLog[];
  output: OutputTail | undefined;
  questions: Cards;
  refused?: Refused;
  unsent?: Unsent;
};

export const TaskPage: FC<Props> = (props) => {
  const { base, task, standing, starts, refused, unsent } = props;
  const url = `${base}/tasks/${task.id}`;
  const place = { url, starts };
  const final = isFinal(task.status);
  return (
    <div id="task" data-live={final ? "5000" : "1000"} data-source={(refused ?? unsent) && url}>
      <Heading url={url} task={task} />
      <Cause url={url} task={task} step={standing.failedStep} logs={props.logs} />
      {task.phase === "diverged" && <Diverged url={url} task={task} />}
      {final && <Retries {...props} />}
      <TaskQuestions cards={props.questions} action={`${url}/answer`} refused={refused} />
      <div id="details" class="columns">
        <div>
          {task.result && <Result base={base} url={url} result={task.result} />}
          {props.output && <Output base={base} taskId={task.id} tail={props.output} />}
          <Files base={base} taskId={task.id} files={task.files} />
          <section id="arguments" class="content">
            <h2>Arguments</h2>
            <Data value={task.arguments} download={`${url}/arguments.json`} />
            <RawJson value={task.arguments} download={`${url}/arguments.json`} />
          </section>
          {(unsent || (!final && task.phase !== "waiting for an outside worker")) && (
            <MessageForm action={`${url}/send`} steps={props.steps.rows} unsent={unsent} />
          )}
          <Tree base={base} nodes={task.tree} />
          <Log place={place} logs={props.logs} />
          <Attempts place={place} stretch={props.attempts} />
          <Steps place={place} stretch={props.steps} final={final} />
        </div>
        <div>
          <Facts base={base} task={task} />
          <Timeline place={place} stretch={props.history} />
        </div>
      </div>
    </div>
  );
};

// No other button ever takes Cancel's place, so a double click cannot trigger another action.
const Heading: FC<{ url: string; task: CurrentTask }> = ({ url, task }) => (
  <div id="summary">
    <div class="heading">
      <div>
        <h1>{task.undoOf ? `Undo of ${task.tool}` : task.tool}</h1> <State task={task} />
      </div>
      {!task.finishedAt && !task.undoOf && (
        <form method="post" action={`${url}/cancel`}>
          <button type="submit">Cancel task</button>
        </form>
      )}
    </div>
    {task.phase !== "diverged" && <Message task={task} />}
    {!task.finishedAt && task.progress !== null && (
      <progress
        aria-label="Progress"
        value={task.total ? task.progress : undefined}
        max={task.total ?? undefined}
      />
    )}
  </div>
);

const Message: FC<{ task: CurrentTask }> = ({ task }) => (
  <>
    {noteOf(task) && <p class="warning">{noteOf(task)}</p>}
    {task.questions.length === 0 && causeOf(task) === undefined && task.statusMessage && (
      <p class="text">{task.statusMessage}</p>
    )}
  </>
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
