import type { FC } from "hono/jsx";
import type { TaskStatus } from "../db/schema/statuses.js";
import { ageOf } from "../operator/elapsed.js";
import type { TaskList, TaskSummary } from "../operator/overview.js";
import type { SearchMatch } from "../operator/search.js";
import { isFinal } from "../task/task.js";
import { fitText } from "../text.js";
import type { Mounted } from "./layout.js";

/** The list of the tasks that a filter matches. */
export function listUrl(base: string, filter: Record<string, string>): string {
  return `${base}/tasks?${new URLSearchParams(filter)}`;
}

/** The phase says more while a task is unfinished, and the status once it is final. */
export const State: FC<{ task: { status: TaskStatus; isError: boolean; phase?: string } }> = ({
  task: { status, isError, phase = status },
}) => {
  if (isError && status === "completed") return <span class="state failed">error result</span>;
  const tone = phase === "backing off" ? "retrying" : phase === "diverged" ? "failed" : status;
  return <span class={`state ${tone}`}>{isFinal(status) ? status : phase}</span>;
};

export const TaskLink: FC<Mounted & { id: string; tool: string; undoOf?: string | null }> = ({
  base,
  id,
  tool,
  undoOf,
}) => (
  <a href={`${base}/tasks/${id}`}>
    {undoOf ? `undo of ${tool}` : tool} <code class="muted">{id.slice(-6)}</code>
  </a>
);

/** An error result's note would only repeat its state, and hide its message. */
export function noteOf(task: TaskSummary): string | null {
  return task.isError && !task.undo && task.unreceivedMessages === 0 ? null : task.note;
}

const Matched: FC<{ match: SearchMatch; search: string }> = ({
  match: { in: where, excerpt },
  search,
}) => {
  const start = excerpt.toLowerCase().indexOf(search.toLowerCase());
  const [from, to] = start < 0 ? [0, 0] : [start, start + search.length];
  return (
    <small class="matched">
      Matched <code>{where}</code>: {excerpt.slice(0, from)}
      <mark>{excerpt.slice(from, to)}</mark>
      {excerpt.slice(to)}
    </small>
  );
};

type TableProps = Mounted & { tasks: TaskList["tasks"]; search?: string };

export const TaskTable: FC<TableProps> = ({ base, tasks, search = "" }) => (
  <table class="tasks cards">
    <thead>
      <tr>
        <th>Task</th>
        <th>State</th>
        <th>Owner</th>
        <th class="number">Age</th>
        <th>Message</th>
      </tr>
    </thead>
    <tbody>
      {tasks.map((task) => (
        <tr id={`task-${task.id}`}>
          <td>
            <TaskLink base={base} id={task.id} tool={task.tool} undoOf={task.undoOf} />
          </td>
          <td>
            <State task={task} />
          </td>
          <td>{task.owner}</td>
          <td class="number" title={task.createdAt.toISOString()}>
            {ageOf(task.createdAt)}
          </td>
          <td class={noteOf(task) ? "line warning" : "line muted"}>
            {fitText(noteOf(task) ?? task.statusMessage ?? task.lastError ?? "", 140)}
            {task.matched && <Matched match={task.matched} search={search} />}
          </td>
        </tr>
      ))}
    </tbody>
  </table>
);
