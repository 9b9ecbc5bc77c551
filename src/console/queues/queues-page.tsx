import type { FC } from "hono/jsx";
import type { ToolState } from "../../operator/fleet.js";
import type { TaskSummary } from "../../operator/overview.js";
import type { Pause } from "../../operator/pauses.js";
import type { CommonError, Minute, QueueStats } from "../../operator/queue-stats.js";
import type { Mounted } from "../layout.js";
import { Pauses } from "../pause.js";
import { listUrl, TaskTable } from "../task-table.js";
import { Time } from "../time.js";
import { Chart } from "./chart.js";
import { FIGURES, ToolsTable } from "./tools-table.js";
import { Trouble } from "./trouble.js";

type Props = Mounted & {
  queues: QueueStats[];
  errors: CommonError[];
  minutes: Minute[];
  countedAt: Date | undefined;
  tools: ToolState[];
  pauses: Pause[];
  asking: TaskSummary[];
  failed: TaskSummary[];
};

export const QueuesPage: FC<Props> = (props) => {
  const { base, queues, errors, minutes, countedAt, tools, pauses, asking, failed } = props;
  return (
    <div id="queues" data-live="5000">
      <div class="heading">
        <h1>Queues</h1>
        {countedAt && (
          <small class="muted">
            Counted at <Time at={countedAt} />
          </small>
        )}
      </div>
      <dl class="totals">
        {FIGURES.map(({ label, of, tone }) => {
          const total = queues.reduce((sum, queue) => sum + of(queue), 0);
          return (
            <div>
              <dt>{label}</dt>
              <dd class={total > 0 ? tone : undefined}>{total.toLocaleString("en")}</dd>
            </div>
          );
        })}
      </dl>
      <Pauses base={base} pauses={pauses.filter(({ kind }) => kind === "tool")} />
      <Trouble base={base} queues={queues} errors={errors} />
      <ToolsTable base={base} queues={queues} tools={tools} />
      <section id="throughput">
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
      <Latest base={base} title="Waiting for an answer" status="input_required" tasks={asking} />
      <Latest base={base} title="Latest failures" status="failed" tasks={failed} />
    </div>
  );
};

const Latest: FC<Mounted & { title: string; status: string; tasks: TaskSummary[] }> = ({
  base,
  title,
  status,
  tasks,
}) =>
  tasks.length === 0 ? null : (
    <section id={`latest-${status}`}>
      <h2>
        <a href={listUrl(base, { status })}>{title}</a>
      </h2>
      <TaskTable base={base} tasks={tasks} />
    </section>
  );
