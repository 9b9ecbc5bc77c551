import type { FC } from "hono/jsx";
import type { TaskSummary } from "../store/overview.js";
import { ageOf } from "../task/elapsed.js";
import { fitText } from "../task/text.js";
import type { Mounted } from "./layout.js";

/** The phase says more while a task is unfinished, and the status once it is final. */
export const State: FC<{ task: TaskSummary }> = ({ task }) => (
  <span class={`state ${task.status}`}>{task.finishedAt ? task.status : task.phase}</span>
);

export const TaskTable: FC<Mounted & { tasks: TaskSummary[] }> = ({ base, tasks }) => (
  <table class="tasks">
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
        <tr>
          <td>
            <a href={`${base}/tasks/${task.id}`}>
              {task.tool} <code class="muted">{task.id.slice(-6)}</code>
            </a>
          </td>
          <td>
            <State task={task} />
          </td>
          <td>{task.owner}</td>
          <td class="number" title={task.createdAt.toISOString()}>
            {ageOf(task.createdAt)}
          </td>
          <td class={task.note ? "warning" : "muted"}>
            {fitText(task.note ?? task.statusMessage ?? task.lastError ?? "", 140)}
          </td>
        </tr>
      ))}
    </tbody>
  </table>
);
