import type { FC } from "hono/jsx";
import type { TaskSummary } from "../store/overview.js";
import type { QueueStats } from "../store/queue-stats.js";
import type { Minute } from "../store/throughput.js";
import { formatDuration } from "../task/elapsed.js";
import { Chart } from "./chart.js";
import type { Mounted } from "./layout.js";
import { TaskTable } from "./task-table.js";

type Props = Mounted & {
  queues: QueueStats[];
  minutes: Minute[];
  asking: TaskSummary[];
  failed: TaskSummary[];
};

const COUNTS = [
  ["depth", "Queued"],
  ["running", "Running"],
  ["waiting", "Waiting"],
  ["recentCompletions", "Completed, 1h"],
  ["recentFailures", "Failed, 1h"],
] as const;

export const QueuesPage: FC<Props> = ({ base, queues, minutes, asking, failed }) => (
  <div id="queues" data-live="5000">
    <h1>Queues</h1>
    <dl class="totals">
      {COUNTS.map(([count, label]) => (
        <div>
          <dt>{label}</dt>
          <dd>{queues.reduce((sum, queue) => sum + queue[count], 0).toLocaleString("en")}</dd>
        </div>
      ))}
    </dl>
    <section>
      <h2>Throughput</h2>
      {minutes.length > 0 ? (
        <Chart minutes={minutes} />
      ) : (
        <p class="empty">
          Nothing has finished in the last hour. Start a task from an MCP client, or with{" "}
          <code>taskledger call TOOL</code>.
        </p>
      )}
    </section>
    <section class="scrolls">
      <h2>Tools</h2>
      <table>
        <thead>
          <tr>
            <th>Tool</th>
            {COUNTS.map(([, label]) => (
              <th class="number">{label}</th>
            ))}
            <th class="number">Oldest wait</th>
            <th class="number">Workers</th>
          </tr>
        </thead>
        <tbody>
          {queues.map((queue) => (
            <QueueRow base={base} queue={queue} />
          ))}
        </tbody>
      </table>
    </section>
    <Latest base={base} title="Waiting for an answer" status="input_required" tasks={asking} />
    <Latest base={base} title="Latest failures" status="failed" tasks={failed} />
  </div>
);

const QueueRow: FC<Mounted & { queue: QueueStats }> = ({ base, queue }) => (
  <tr>
    <td>
      <a href={`${base}/tasks?${new URLSearchParams({ tool: queue.tool })}`}>{queue.tool}</a>
    </td>
    {COUNTS.map(([count]) => (
      <td class={queue[count] > 0 ? "number" : "number muted"}>
        {queue[count].toLocaleString("en")}
      </td>
    ))}
    <td class="number">{queue.oldestWaitMs === null ? "" : formatDuration(queue.oldestWaitMs)}</td>
    {queue.depth > 0 && queue.liveWorkers === 0 ? (
      <td class="number warning">none is live</td>
    ) : (
      <td class="number">{queue.liveWorkers}</td>
    )}
  </tr>
);

const Latest: FC<Mounted & { title: string; status: string; tasks: TaskSummary[] }> = ({
  base,
  title,
  status,
  tasks,
}) =>
  tasks.length === 0 ? null : (
    <section>
      <h2>
        <a href={`${base}/tasks?status=${status}`}>{title}</a>
      </h2>
      <TaskTable base={base} tasks={tasks} />
    </section>
  );
