import type { FC } from "hono/jsx";
import { countOf } from "../../operator/count.js";
import { formatDuration } from "../../operator/elapsed.js";
import type { ToolLimit, ToolState } from "../../operator/fleet.js";
import type { QueueStats, ToolOutcome } from "../../operator/queue-stats.js";
import type { Mounted } from "../layout.js";
import { PauseButton } from "../pause.js";
import { listUrl } from "../task-table.js";
import { type Counts, FIGURES } from "./figures.js";

type Props = Mounted & Counts & { tools: ToolState[] };

export const ToolsTable: FC<Props> = ({ base, queues, outcomes, tools }) => (
  <section id="tools" class="scrolls">
    <h2>Tools</h2>
    <table class="cards">
      <thead>
        <tr>
          <th>Tool</th>
          {FIGURES.map(({ label }) => (
            <th class="number">{label}</th>
          ))}
          <th class="number">Oldest wait</th>
          <th class="number">Workers</th>
          <th aria-label="Actions" />
        </tr>
      </thead>
      <tbody>
        {queues.map((queue) => (
          <Row
            base={base}
            queue={queue}
            outcomes={outcomes.filter(({ tool }) => tool === queue.tool)}
            state={tools.find(({ name }) => name === queue.tool)}
          />
        ))}
      </tbody>
    </table>
    <Removed tasks={outcomes.reduce((sum, { removed }) => sum + removed, 0)} />
  </section>
);

const Removed: FC<{ tasks: number }> = ({ tasks }) =>
  tasks === 0 ? null : (
    <p id="left-out" class="muted">
      The figures leave out {countOf(tasks, "task")} of the last hour that retention or an operator
      has removed.
    </p>
  );

const Row: FC<
  Mounted & { queue: QueueStats; outcomes: ToolOutcome[]; state: ToolState | undefined }
> = ({ base, queue, outcomes, state }) => {
  const { tool, depth, liveWorkers, oldestWaitMs } = queue;
  return (
    <tr id={`tool-${encodeURIComponent(tool)}`}>
      <td class="name">
        <a href={listUrl(base, { tool })}>{tool}</a>{" "}
        {state?.paused && <span class="state retrying">paused</span>}
        {state?.limits?.map((limit) => (
          <small class="muted">{describeLimit(limit)}</small>
        ))}
      </td>
      {FIGURES.map(({ label, of, tone = "" }) => {
        const { count, filter } = of({ queues: [queue], outcomes });
        if (count === 0)
          return (
            <td class="number muted" data-label={label}>
              0
            </td>
          );
        return (
          <td class={`number ${tone}`} data-label={label}>
            <a href={listUrl(base, { tool, ...filter })}>{count.toLocaleString("en")}</a>
          </td>
        );
      })}
      <td class="number" data-label="Oldest wait">
        {oldestWaitMs !== null && formatDuration(oldestWaitMs)}
      </td>
      <td class={depth > 0 && liveWorkers === 0 ? "number bad" : "number"} data-label="Workers">
        {depth > 0 && liveWorkers === 0 ? "none is live" : liveWorkers}
      </td>
      <td class="number">
        {state?.runsOnWorker && !state.paused && (
          <PauseButton base={base} kind="tool" name={tool} />
        )}
      </td>
    </tr>
  );
};

function describeLimit({ concurrency, rate, perMs = 1000, by, group }: ToolLimit): string {
  // Not rounded to a larger unit, which would show 90 s as one minute.
  const period = perMs % 1000 === 0 ? `${perMs / 1000} s` : `${perMs} ms`;
  const parts = [
    concurrency && `${concurrency} at once`,
    rate && `${rate} per ${period}`,
    by && `by ${by}`,
    group && `group ${group}`,
  ];
  return `Limit: ${parts.filter(Boolean).join(", ")}`;
}
