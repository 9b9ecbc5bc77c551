// "Needs attention". Its rows keep their order as the counts change, so that no link moves.
import type { Child, FC } from "hono/jsx";
import type { ServerStatus } from "../../gateway/status.js";
import type { BrokenSchedule, Shortlist } from "../../operator/attention.js";
import { countOf } from "../../operator/count.js";
import { ageOf } from "../../operator/elapsed.js";
import type { ToolState } from "../../operator/fleet.js";
import type { Trouble } from "../../operator/queue-stats.js";
import { fitText } from "../../text.js";
import type { Mounted } from "../layout.js";
import type { Query } from "../list/filter-form.js";
import { PauseButton } from "../pause.js";
import { listUrl } from "../task-table.js";
import { type Counts, during, OUTCOME_FILTERS } from "./figures.js";

export interface Problems extends Counts {
  /** Undefined if they could not be counted in time. */
  troubles: Trouble[] | undefined;
  tools: ToolState[];
  servers: ServerStatus[];
  schedules: Shortlist<BrokenSchedule>;
}

type Props = Mounted & Problems;

interface Kind {
  tone?: string;
  filter: Query;
  /** Whether pausing the tool would keep more of its tasks from ending this way. */
  offersPause?: boolean;
  say(count: number, ended: number): string;
}

const ofRecent = (count: number, ended: number): string =>
  `${count.toLocaleString("en")} of ${countOf(Math.max(count, ended), "task")} in the last hour`;

const KINDS: Record<Trouble["kind"], Kind> = {
  "stuck undo": {
    filter: { stuckUndo: "true" },
    say: (count) =>
      `${countOf(count, "undo")} failed or held up, so steps still have their effects`,
  },
  diverged: {
    filter: { phase: "diverged" },
    say: (count) =>
      `${countOf(count, "task")} stopped, since no worker's code fits what was stored`,
  },
  failed: { filter: { status: "failed", unresolved: "true" }, offersPause: true, say: ofRecent },
  "error result": {
    filter: { ...OUTCOME_FILTERS["error result"], unresolved: "true" },
    offersPause: true,
    say: ofRecent,
  },
  "backing off": {
    tone: "retrying",
    filter: { phase: "backing off" },
    offersPause: true,
    say: (count) => `${countOf(count, "task")} to be tried again`,
  },
};

const MESSAGE_LENGTH = 200;

export const NeedsAttention: FC<Props> = (props) => {
  const rows = [serverRows, queueRows, troubleRows, scheduleRows].flatMap((of) => of(props));
  return rows.length === 0 ? null : (
    <section id="trouble" class="trouble">
      <h2>Needs attention</h2>
      {rows}
    </section>
  );
};

interface RowProps {
  name: string;
  kind: string;
  tone?: string;
  href?: string;
  summary: string;
  action?: Child;
  children?: Child;
}

const Row: FC<RowProps> = ({ name, kind, tone = "failed", href, summary, action, children }) => (
  <article id={`trouble-${new URLSearchParams({ kind, name })}`}>
    <div>
      <strong>{name}</strong> <span class={`state ${tone}`}>{kind}</span>
      <br />
      {href ? <a href={href}>{summary}</a> : summary}
    </div>
    <div>{children}</div>
    <div class="action">{action}</div>
  </article>
);

/** Each process has its own view of a server, so a server may be down for only some. */
function serverRows({ base, servers }: Props): Child[] {
  const isAiling = ({ state }: ServerStatus) => state === "down" || state === "unresponsive";
  const ailing = servers.filter(isAiling).sort((a, b) => a.since.getTime() - b.since.getTime());
  return [...new Set(servers.map(({ name }) => name))].flatMap((name) => {
    const [first, ...others] = ailing.filter((each) => each.name === name);
    if (!first) return [];
    const all = servers.filter((each) => each.name === name).length;
    const where = all > 1 ? ` ${others.length + 1} of ${all} processes` : "";
    return (
      <Row
        name={name}
        kind={`server ${first.state}`}
        href={`${base}/workers#servers`}
        summary={`It does not answer${where}`}
      >
        {fitText(first.message ?? "", MESSAGE_LENGTH)}{" "}
        <span class="muted">({ageOf(first.since)} ago)</span>
      </Row>
    );
  });
}

function queueRows({ base, queues, tools }: Props): Child[] {
  return queues.flatMap(({ tool, depth, liveWorkers }) => {
    const href = depth > 0 ? listUrl(base, { tool, phase: "queued" }) : undefined;
    const queued = `${countOf(depth, "task")} queued`;
    const rows: Child[] = [];
    if (depth > 0 && liveWorkers === 0) {
      const summary = `${queued}, and no live worker serves the tool`;
      rows.push(<Row name={tool} kind="no worker" href={href} summary={summary} />);
    }
    if (tools.some(({ name, paused }) => name === tool && paused))
      rows.push(<Row name={tool} kind="paused" tone="retrying" href={href} summary={queued} />);
    return rows;
  });
}

function troubleRows({ base, troubles, outcomes, tools }: Props): Child[] {
  if (!troubles) {
    return [
      <Row
        name="Failures"
        kind="not counted"
        href={listUrl(base, { unresolved: "true" })}
        summary="List those that were not run again"
      >
        Sorting them by cause took too long. The table below has each tool's figures.
      </Row>,
    ];
  }
  const canPause = new Set(tools.filter((t) => t.runsOnWorker && !t.paused).map((t) => t.name));
  return Object.entries(KINDS).flatMap(([name, kind]) =>
    troubles
      .filter((trouble) => trouble.kind === name)
      .map(({ tool, tasks, since, until, causes, commonest }) => {
        const filter = { tool, ...kind.filter, ...(until && during({ since, until })) };
        const ended = outcomes.reduce((sum, o) => (o.tool === tool ? sum + o.tasks : sum), 0);
        // Only a tool's first row has the button.
        const pausable = kind.offersPause && canPause.delete(tool);
        return (
          <Row
            name={tool}
            kind={name}
            tone={kind.tone}
            href={listUrl(base, filter)}
            summary={kind.say(tasks, ended)}
            action={pausable && <PauseButton base={base} kind="tool" name={tool} />}
          >
            <ul>
              {commonest.map(({ cause, message, tasks }) => (
                <li id={`cause-${new URLSearchParams({ kind: name, tool, cause })}`}>
                  <span class="number muted">{tasks.toLocaleString("en")} ×</span>
                  <a href={listUrl(base, { ...filter, cause })}>{message?.trim() || cause}</a>
                </li>
              ))}
            </ul>
            {causes > commonest.length && (
              <small class="muted">and {countOf(causes - commonest.length, "other cause")}</small>
            )}
          </Row>
        );
      }),
  );
}

function scheduleRows({ base, schedules: { rows, total } }: Props): Child[] {
  const listed = rows.map(({ name, taskId, isError, message }) => (
    <Row
      name={name}
      kind={taskId ? "schedule failed" : "schedule broken"}
      href={
        taskId ? `${base}/tasks/${taskId}` : `${base}/schedules?${new URLSearchParams({ name })}`
      }
      summary={
        taskId
          ? `Its last run ${isError ? "returned an error result" : "failed"}`
          : "It cannot start"
      }
    >
      {fitText(message ?? "", MESSAGE_LENGTH)}
    </Row>
  ));
  if (total === rows.length) return listed;
  return [
    ...listed,
    <p id="trouble-schedules" class="muted">
      And {countOf(total - rows.length, "more schedule")}. See{" "}
      <a href={`${base}/schedules`}>Schedules</a>.
    </p>,
  ];
}
