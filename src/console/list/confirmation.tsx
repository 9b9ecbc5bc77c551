import type { FC } from "hono/jsx";
import type { BulkAction } from "../../operator/bulk.js";
import { countOf } from "../../operator/count.js";
import type { Mounted } from "../layout.js";
import { PROCEED_EFFECT } from "../task/cause.js";
import { listUrl } from "../task-table.js";
import { LABELS, type Query } from "./filter-form.js";

const NOT_TWICE = "Unfinished tasks, and those that already have a retry, are left alone.";

export const WORDS = {
  cancel: {
    verb: "Cancel",
    done: "Cancelled",
    effect: "Each is stopped, with the children that it waits for. Finished tasks are left alone.",
  },
  retry: {
    verb: "Retry",
    done: "Retried",
    effect: `Each starts over as a new task, and runs every step again. ${NOT_TWICE}`,
  },
  resume: {
    verb: "Resume",
    done: "Resumed",
    effect: `Each goes on as a new task that keeps its stored steps, answers and finished children. ${NOT_TWICE} So are those whose failure other calls followed.`,
  },
  proceed: {
    verb: "Proceed with",
    done: "Proceeded with",
    effect: `${PROCEED_EFFECT} Tasks that have not diverged are left alone.`,
  },
};

type Props = Mounted & { action: BulkAction; filter: Query; count: number; asOf: number };

export const Confirmation: FC<Props> = ({ base, action, filter, count, asOf }) => {
  const { verb, effect } = WORDS[action];
  const what = `${verb} ${countOf(count, "task")}`;
  return (
    <section class="narrow">
      <h1>{count > 0 ? `${what}?` : `Nothing to ${verb.toLowerCase()}`}</h1>
      <dl class="facts">
        {Object.entries(filter).map(([name, value]) => (
          <>
            <dt>{LABELS[name]}</dt>
            <dd>{value}</dd>
          </>
        ))}
      </dl>
      <p>{effect}</p>
      <form
        method="post"
        action={`${base}/bulk/${action}?${new URLSearchParams(filter)}`}
        class="actions"
      >
        <input type="hidden" name="asOf" value={asOf} />
        {count > 0 && (
          <button type="submit" class="primary">
            {what}
          </button>
        )}
        <a href={listUrl(base, filter)}>Back to the list</a>
      </form>
    </section>
  );
};
