// The summary and each card keep their size while the task goes on, so that nothing moves.
import type { FC } from "hono/jsx";
import { OUTPUT } from "../../files/names.js";
import type { FileSummary } from "../../files/store.js";
import type { Taken } from "../../messages/messages.js";
import { countOf } from "../../operator/count.js";
import { failureOf, isFinal, type Task } from "../../task/task.js";
import { fitText } from "../../text.js";
import type { Refused } from "../question-form.js";
import { CardList, MoreQuestions } from "../questions/cards.js";
import type { Cards } from "../questions/read.js";
import { MOST_SHOWN } from "../task/data.js";
import { fileUrl, type OutputTail } from "../task/files.js";
import { Result } from "../task/result.js";
import { State } from "../task-table.js";
import { Time } from "../time.js";
import { MessageCard } from "./message-card.js";
import { ARGUMENTS_SHOWN, type Label } from "./read.js";

interface Props {
  root: string;
  task: Task;
  labels: Map<string, Label>;
  questions: Cards;
  files: FileSummary[];
  output: OutputTail | undefined;
  /** Undefined if the tool takes no messages from its owner. */
  messages: Taken | undefined;
  refused?: Refused;
  unsent?: Refused;
}

export const OwnerTaskPage: FC<Props> = (props) => {
  const { root, task, questions, files, output, messages, refused, unsent } = props;
  const url = `${root}/tasks/${task.id}`;
  const final = isFinal(task.status);
  const settled = final && task.undo?.state !== "undoing";
  return (
    // Outside the live part, so a task that ends while it is watched keeps its layout.
    <div class={settled ? "own settled" : "own"}>
      <div
        id="task"
        data-live={settled ? undefined : "1000"}
        data-source={(refused ?? unsent) && url}
      >
        <Summary url={url} {...props} />
        <div id="cards" data-steady="No longer open">
          <CardList cards={questions} action={`${url}/answer`} refused={refused} />
          {task.status === "failed" && !task.result && (
            <section id="result" class="cause">
              <h2>Failed</h2>
              <p class="text">
                {fitText(task.error?.message ?? failureOf(task).message, MOST_SHOWN)}
              </p>
            </section>
          )}
          {task.result && <Result base={root} url={url} result={task.result} />}
          {messages && (unsent || !final) && (
            <MessageCard action={`${url}/send`} unsent={unsent} {...messages} />
          )}
          {output && (
            <OutputCard href={fileUrl(root, { taskId: task.id, name: OUTPUT })} {...output} />
          )}
          {files.map((file) => (
            <FileCard href={fileUrl(root, { taskId: task.id, name: file.name })} {...file} />
          ))}
        </div>
        <MoreQuestions cards={questions} />
      </div>
    </div>
  );
};

const Summary: FC<Props & { url: string }> = ({ root, url, task, labels, questions }) => {
  const { tool, progress, total } = task;
  const final = isFinal(task.status);
  const label = labels.get(task.id);
  const question = questions.open.find(({ whoCan }) => whoCan === undefined);
  return (
    <section id="summary">
      <h1>{label?.undoOf ? `Undo of ${tool}` : tool}</h1>
      {label?.arguments && (
        <p>
          <code>{fitText(label.arguments, ARGUMENTS_SHOWN)}</code>
        </p>
      )}
      <p class="muted">
        Started <Time at={task.createdAt} />
        {label?.parentId && (
          <>
            , as a part of <a href={`${root}/tasks/${label.parentId}`}>another task</a>
          </>
        )}
      </p>
      <div class="heading">
        <p class="one-line" role="status">
          <State task={task} />
        </p>
        <form method="post" action={`${url}/cancel`}>
          <button
            type="submit"
            class={final || label?.undoOf ? "gone" : undefined}
            disabled={final}
          >
            Cancel task
          </button>
        </form>
      </div>
      <div class={final || progress === null ? "measure gone" : "measure"}>
        <progress
          aria-label="Progress"
          value={total ? (progress ?? 0) : undefined}
          max={total ?? undefined}
        />
        <small class="muted">
          {progress?.toLocaleString("en")}
          {total ? ` of ${total.toLocaleString("en")}` : ""}
        </small>
      </div>
      <p class="text status">{task.statusMessage}</p>
      {/* What arrives goes to the end of the page, which may be out of sight. */}
      <nav class="jumps" aria-label="On this page">
        <a
          id="to-question"
          class={question ? undefined : "gone"}
          href={question && `#${encodeURIComponent(question.id)}`}
        >
          Go to the question
        </a>
        <a class={task.result || task.status === "failed" ? undefined : "gone"} href="#result">
          Go to the result
        </a>
      </nav>
    </section>
  );
};

const OutputCard: FC<OutputTail & { href: string }> = ({ href, text, skipped }) => (
  <section id="output">
    <div class="heading">
      <h2>Output</h2>
      <a href={href}>Open all of it</a>
    </div>
    <div class="tail">
      <p class="text">{skipped > 0 ? `…${text}` : text}</p>
    </div>
  </section>
);

const FileCard: FC<FileSummary & { href: string }> = ({ href, name, mimeType, size, whole }) => (
  <section id={`file-${encodeURIComponent(name)}`} class="file">
    <a href={whole ? href : undefined}>{name}</a>
    <small class="muted one-line">
      {countOf(size, "byte")} {!whole && "so far"} · {mimeType}
    </small>
  </section>
);
