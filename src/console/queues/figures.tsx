// The figures of the totals and the tools table, each with the filter that lists what it counted.
import type { FC } from "hono/jsx";
import type { Outcome, QueueStats, ToolOutcome, Window } from "../../operator/queue-stats.js";
import type { Mounted } from "../layout.js";
import type { Query } from "../list/filter-form.js";
import { listUrl } from "../task-table.js";

/** Those of one tool, or of all. */
export interface Counts {
  queues: QueueStats[];
  outcomes: ToolOutcome[];
}

interface Figure {
  label: string;
  tone?: string;
  of(counts: Counts): { count: number; filter: Query };
}

export const OUTCOME_FILTERS: Record<Outcome, Query> = {
  succeeded: { status: "completed", isError: "false" },
  "error result": { status: "completed", isError: "true" },
  failed: { status: "failed", refused: "false" },
};

/** The window ends with the last task counted, so the link changes only when there is another. */
export function during({ since, until }: Window): Query {
  return { finishedSince: since.toISOString(), finishedUntil: until.toISOString() };
}

const inPhase =
  (phase: string, of: (queue: QueueStats) => number): Figure["of"] =>
  ({ queues }) => ({ count: queues.reduce((sum, queue) => sum + of(queue), 0), filter: { phase } });

const ended =
  (outcome: Outcome): Figure["of"] =>
  ({ outcomes }) => {
    const counted = outcomes.filter((each) => each.outcome === outcome);
    const [latest] = counted.toSorted((a, b) => b.until.getTime() - a.until.getTime());
    return {
      count: counted.reduce((sum, each) => sum + each.tasks, 0),
      filter: { ...OUTCOME_FILTERS[outcome], ...(latest && during(latest)) },
    };
  };

export const FIGURES: Figure[] = [
  { label: "Queued", of: inPhase("queued", (queue) => queue.depth) },
  { label: "Running", of: inPhase("running", (queue) => queue.running) },
  { label: "Waiting", of: inPhase("waiting", (queue) => queue.waiting - queue.backingOff) },
  {
    label: "Backing off",
    of: inPhase("backing off", (queue) => queue.backingOff),
    tone: "warning",
  },
  { label: "Succeeded, 1h", of: ended("succeeded") },
  { label: "Error results, 1h", of: ended("error result"), tone: "bad" },
  { label: "Failed, 1h", of: ended("failed"), tone: "bad" },
];

export const Totals: FC<Mounted & Counts> = ({ base, ...counts }) => (
  <dl id="totals" class="totals">
    {FIGURES.map(({ label, of, tone }) => {
      const { count, filter } = of(counts);
      return (
        <div>
          <dt>{label}</dt>
          <dd class={count > 0 ? tone : undefined}>
            {count > 0 ? <a href={listUrl(base, filter)}>{count.toLocaleString("en")}</a> : 0}
          </dd>
        </div>
      );
    })}
  </dl>
);
