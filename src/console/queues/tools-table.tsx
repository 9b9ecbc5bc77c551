import type { FC } from "hono/jsx";
import { formatDuration } from "../../operator/elapsed.js";
import type { ToolLimit, ToolState } from "../../operator/fleet.js";
import type { QueueStats } from "../../operator/queue-stats.js";
import type { Mounted } from "../layout.js";
import { PauseButton } from "../pause.js";
import { listUrl } from "../task-table.js";

interface Figure {
  label: string;
  of(queue: QueueStats): number;
  /** The filter that lists the tasks which this figure counts, if there is one. */
  filter?: Record<string, string>;
  tone?: string;
}

export const FIGURES: Figure[] = [
  { label: "Queued", of: (queue) => queue.depth, filter: { phase: "queued" } },
  { label: "Running", of: (queue) => queue.running, filter: { phase: "running" } },
  { label: "Waiting", of: (queue) => queue.waiting - queue.backingOff },
  {
    label: "Backing off",
    of: (queue) => queue.backingOff,
    filter: { phase: "backing off" },
    tone: "warning",
  },
  {
    label: "Succeeded, 1h",
    of: (queue) => queue.recentCompletions - queue.recentErrorResults,
    filter: { status: "completed", isError: "false" },
  },
  {
    label: "Error results, 1h",
    of: (queue) => queue.recentErrorResults,
    filter: { isError: "true" },
    tone: "bad",
  },
  {
    label: "Failed, 1h",
    of: (queue) => queue.recentFailures,
    filter: { status: "failed" },
    tone: "bad",
  },
];

type Props = Mounted & { queues: QueueStats[]; tools: ToolState[] };

export const ToolsTable: FC<Props> = ({ base, queues, tools }) => (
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
          <Row base={base} queue={queue} state={tools.find(({ name }) => name === queue.tool)} />
        ))}
      </tbody>
    </table>
  </section>
);

const Row: FC<Mounted & { queue: QueueStats; state: ToolState | undefined }> = ({
  base,
  queue,
  state,
}) => {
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
      {FIGURES.map(({ label, of, filter, tone = "" }) => {
        const count = of(queue).toLocaleString("en");
        if (of(queue) === 0) return <td class="number muted nothing">0</td>;
        return (
          <td class={`number ${tone}`} data-label={label}>
            {filter ? <a href={listUrl(base, { tool, ...filter })}>{count}</a> : count}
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
