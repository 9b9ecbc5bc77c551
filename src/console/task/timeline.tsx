// A task's steps, waits, tries and children as bars on one axis of time.
import type { Child, FC } from "hono/jsx";
import { countOf } from "../../operator/count.js";
import { formatPrecisely } from "../../operator/elapsed.js";
import type { CurrentTask } from "../../operator/overview.js";
import type { Bar, Lane, TaskTimeline } from "../../operator/timeline.js";
import type { Mounted } from "../layout.js";
import { listUrl } from "../task-table.js";
import { type Axis, axisOf, type Span } from "./axis.js";
import { Bounded } from "./data.js";

const TONES: Record<string, string> = {
  done: "completed",
  completed: "completed",
  running: "working",
  working: "working",
  failed: "failed",
  "error result": "failed",
  several: "several",
  waiting: "asked",
  input_required: "asked",
  "timed out": "asked",
  "backing off": "retrying",
};
/** Drawn thin, so that they do not differ from work by colour alone. */
const IDLE = ["queued", "waiting", "backing off"];
const WAITS = ["sleep", "signal", "question", "message"];
const SPENT = ["queued", "running", "waiting", "backing off"];
const THINNEST = 0.6;
const MOST_CUTS_NAMED = 3;
// The most that a step's entry holds: its first failed try, and the latest 50.
const TRIES_KEPT = 51;

const percent = (place: number): string => `${place.toFixed(2)}%`;

/** Empty for a step whose start is not stored: a very quick one, or one of an earlier release. */
const lengthOf = ({ from, to }: Span): string => (to > from ? formatPrecisely(to - from) : "");

export const Timeline: FC<Mounted & { task: CurrentTask; timeline: TaskTimeline }> = ({
  base,
  task,
  timeline: { bars, totals, lanes },
}) => {
  if (bars.length + lanes.length === 0) return null;
  const all = [...bars, ...lanes.flatMap((lane) => lane.bars)];
  const crowds = lanes.filter(({ kind, state }) => kind === "children" && state === "several");
  const running = all.filter(({ state }) => state === "running");
  const axis = axisOf(all, [...running, ...crowds.flatMap((lane) => lane.bars)]);
  const copied = lanes.find(({ kind }) => kind === "copied");
  return (
    <section id="timeline">
      <h2>Timeline</h2>
      <p class="spent">
        {SPENT.filter((state) => state in totals).map((state) => (
          <span>
            <i class={`key ${TONES[state] ?? ""}`} /> {state} {formatPrecisely(totals[state] ?? 0)}
          </span>
        ))}
      </p>
      <Bounded name="Timeline">
        <ol class="lanes">
          <Scale axis={axis} />
          <Row id="lane-task" name={<strong>The task</strong>} bars={bars} axis={axis} />
          {lanes.map(
            (lane) =>
              lane !== copied && (
                <Row
                  id={`lane-${lane.kind}-${lane.childId ?? encodeURIComponent(lane.name)}`}
                  name={<Name base={base} task={task} lane={lane} />}
                  note={noteOf(lane)}
                  bars={drawnBars(lane)}
                  axis={axis}
                />
              ),
          )}
        </ol>
      </Bounded>
      {axis.cuts.length > 0 && <small class="muted">Shaded time is not to scale. </small>}
      {copied && (
        <small class="muted">
          Not drawn: {countOf(copied.count, "call")} kept from{" "}
          <a href={`${base}/tasks/${task.retryOf}#timeline`}>the earlier task</a>.
        </small>
      )}
    </section>
  );
};

function drawnBars({ kind, state, bars, failed }: Lane): Bar[] {
  const as = (state: string): Bar[] => bars.map((bar) => ({ ...bar, state }));
  if (WAITS.includes(kind)) return as("waiting");
  if (state === "several") return as(failed > 0 ? "failed" : state);
  if (kind === "child") {
    // Its last stretch has the colour of how it ended.
    const hasEnded = state !== "working" && state !== "input_required";
    const last = bars.at(-1);
    if (!hasEnded || !last) return bars;
    return [...bars.slice(0, -1), ...(last.state === "running" ? [] : [last])].concat({
      state,
      from: last.state === "running" ? last.from : last.to,
      to: last.to,
    });
  }
  return bars.flatMap((bar, index) => {
    const before = bars[index - 1];
    const hasLostTries = index === 1 && bars.length >= TRIES_KEPT;
    if (!before || hasLostTries) return bar;
    return [{ state: "backing off", from: before.to, to: bar.from }, bar];
  });
}

function noteOf({ kind, state, bars, failed }: Lane): Child {
  if (state === "several")
    return failed > 0 && <span class="bad">{failed.toLocaleString("en")} failed</span>;
  const tries = kind === "step" ? bars.filter((bar) => bar.state !== "backing off").length : 1;
  const notes = [
    WAITS.includes(kind) && kind,
    state !== "done" && state !== "completed" && state.replace("_", " "),
    tries > 1 && `${tries}${tries >= TRIES_KEPT ? " or more" : ""} tries`,
  ];
  return <span class={failed > 0 ? "bad" : undefined}>{notes.filter(Boolean).join(", ")}</span>;
}

const Name: FC<Mounted & { task: CurrentTask; lane: Lane }> = ({
  base,
  task,
  lane: { kind, name, lastName, childId, count, state },
}) => {
  if (childId) return <a href={`${base}/tasks/${childId}`}>{name}</a>;
  if (state !== "several") return <span>{name}</span>;
  const many = count.toLocaleString("en");
  return kind === "children" ? (
    <span>
      {many} of <a href={listUrl(base, { parent: task.id })}>its children</a>
    </span>
  ) : (
    <span>
      {many} calls: {name} … {lastName}
    </span>
  );
};

const Scale: FC<{ axis: Axis }> = ({ axis: { from, to, cuts, at } }) => (
  <li class="scale" aria-hidden="true">
    <svg aria-hidden="true">
      <text x="0" y="12">
        0
      </text>
      {cuts.length === 0 && (
        <text x="50%" y="12" text-anchor="middle">
          {formatPrecisely((to - from) / 2)}
        </text>
      )}
      {cuts.length <= MOST_CUTS_NAMED &&
        cuts.map((cut) => {
          const middle = at((cut.from + cut.to) / 2);
          return (
            middle < 78 && (
              <text x={percent(middle)} y="12" text-anchor="middle">
                {formatPrecisely(cut.to - cut.from)}
              </text>
            )
          );
        })}
      <text x="100%" y="12" text-anchor="end">
        {formatPrecisely(to - from)}
      </text>
    </svg>
  </li>
);

const Row: FC<{ id: string; name: Child; note?: Child; bars: Bar[]; axis: Axis }> = ({
  id,
  name,
  note,
  bars,
  axis,
}) => {
  const [from = axis.from, to = from] = [bars[0]?.from, bars.at(-1)?.to];
  const start = `Starts after ${formatPrecisely(from - axis.from)}`;
  const parts = bars.map((bar) => `${bar.state} ${lengthOf(bar)}`.trim());
  return (
    <li id={id}>
      <div>
        {name} <small class="muted">{note}</small>
      </div>
      <span class="number muted">{lengthOf({ from, to })}</span>
      <svg role="img" aria-label={[start, ...(parts.length > 10 ? [] : parts)].join(", ")}>
        {axis.cuts.map((cut) => (
          <rect
            class="cut"
            x={percent(axis.at(cut.from))}
            width={percent(axis.at(cut.to) - axis.at(cut.from))}
            height="100%"
          />
        ))}
        {bars.map((bar, index) => {
          const width = Math.max(THINNEST, axis.at(bar.to) - axis.at(bar.from));
          const isIdle = IDLE.includes(bar.state);
          return (
            <rect
              class={TONES[bar.state]}
              x={percent(Math.min(axis.at(bar.from), 100 - width))}
              width={percent(width)}
              y={isIdle ? "40%" : "15%"}
              height={isIdle ? "20%" : "70%"}
            >
              <title>{parts[index]}</title>
            </rect>
          );
        })}
      </svg>
    </li>
  );
};
