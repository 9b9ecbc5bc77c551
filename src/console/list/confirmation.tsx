import type { FC } from "hono/jsx";
import type { Progress } from "../../operator/bulk.js";
import {
  type BulkAction,
  headline,
  type Reason,
  reasonsIn,
  sideEffects,
  statusesIn,
  sumOf,
  type Tally,
  VERBS,
} from "../../operator/bulk-words.js";
import { countOf } from "../../operator/count.js";
import type { Mounted } from "../layout.js";
import { PROCEED_EFFECT } from "../task/cause.js";
import { listUrl } from "../task-table.js";
import { LABELS, type Query } from "./filter-form.js";

const EFFECTS: Record<BulkAction, string> = {
  cancel: "Each is stopped. Finished tasks are left alone.",
  retry: "Each starts over as a new task, and runs every step again.",
  resume: "Each goes on as a new task that keeps its stored steps, answers and finished children.",
  proceed: `${PROCEED_EFFECT} Tasks that have not diverged are left alone.`,
};

/** Without `selection`, the URL that makes a new one. */
export function bulkUrl(base: string, action: BulkAction, filter: Query, selection = ""): string {
  const path = selection ? `${action}/${encodeURIComponent(selection)}` : action;
  return `${base}/bulk/${path}?${new URLSearchParams(filter)}`;
}

type Props = Mounted & Progress & { action: BulkAction; filter: Query; selection: string };

/** A selection before its change, part of the way through, or after it. */
export const Confirmation: FC<Props> = ({ base, action, filter, selection, counts, outcome }) => {
  const { verb, done } = VERBS[action];
  const handled = outcome.count + sumOf(outcome.skipped);
  const left = counts.count - handled;
  const what = `${verb} ${handled > 0 ? "the remaining " : ""}${countOf(left, "task")}`;
  const over = handled > 0 ? headline(action, outcome) : `Nothing to ${verb.toLowerCase()}`;
  return (
    <section class="narrow bulk">
      <h1>{left > 0 ? `${what}?` : over}</h1>
      {handled > 0 && left > 0 && (
        <p class="warning">
          {done} {outcome.count.toLocaleString("en")} of {countOf(counts.count, "task")} so far. The
          change is still under way, or was cut off. No task is changed twice.
        </p>
      )}
      {handled === 0 && (
        <p class="counts">
          {statusesIn(counts).map(([status, text]) => (
            <span
              class={`state ${status === "error result" || status === "failed undo" ? "failed" : status}`}
            >
              {text}
            </span>
          ))}
        </p>
      )}
      <dl class="facts">
        {Object.entries(filter).map(([name, value]) => (
          <>
            <dt>{LABELS[name]}</dt>
            <dd>{value}</dd>
          </>
        ))}
      </dl>
      {left > 0 && (
        <p>
          {EFFECTS[action]} <strong>{sideEffects(counts).join(" ")}</strong>
        </p>
      )}
      <Reasons title="Counted, but not changed" tally={outcome.skipped} />
      {outcome.refused.length > 0 && (
        <p class="counts">
          Refused:
          {outcome.refused.map((id) => (
            <a href={`${base}/tasks/${id}`}>
              <code>{id.slice(-6)}</code>
            </a>
          ))}
        </p>
      )}
      <Reasons title="Left out" tally={counts.leftOut} />
      <form method="post" action={bulkUrl(base, action, filter, selection)} class="actions">
        {left > 0 && (
          <button type="submit" class="primary">
            {what}
          </button>
        )}
        <a href={listUrl(base, filter)}>Back to the list</a>
        <a href={bulkUrl(base, action, filter)}>Count again</a>
      </form>
    </section>
  );
};

const Reasons: FC<{ title: string; tally: Tally<Reason> }> = ({ title, tally }) =>
  sumOf(tally) === 0 ? null : (
    <>
      <h2>{title}</h2>
      <ul>
        {reasonsIn(tally).map(([count, why]) => (
          <li>
            <strong>{count}</strong> {why}
          </li>
        ))}
      </ul>
    </>
  );
