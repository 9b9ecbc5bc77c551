import type { FC } from "hono/jsx";
import { FATES } from "../../db/schema/fates.js";
import { TASK_STATUSES } from "../../db/schema/statuses.js";
import { PHASE_CHOICES, type TaskFilter } from "../../operator/filter.js";
import type { Mounted } from "../layout.js";

/** A filter as the URL has it. */
export type Query = Record<string, string>;

interface Field {
  label: string;
  /** A placeholder, or the choices. */
  hint?: string | readonly string[];
  /** Shown only when the filter is set, for example by a link from Queues. */
  isRare?: boolean;
}

const YES_OR_NO = ["true", "false"];
const FIRST = { search: "Search", tool: "Tool", status: "Status", phase: "Phase" };

// The type asks for every filter, since one without a field would be lost at the next submit.
const FOLDED: Record<Exclude<keyof TaskFilter, keyof typeof FIRST>, Field> = {
  owner: { label: "Owner" },
  parent: { label: "Parent", hint: "A task's id or URL" },
  root: { label: "Root", hint: "A task's id or URL" },
  schedule: { label: "Schedule" },
  worker: { label: "Worker" },
  heldBy: { label: "Held now by", isRare: true },
  leftBehind: { label: "Left behind", hint: ["all", ...FATES], isRare: true },
  message: { label: "Message" },
  cause: { label: "Cause", isRare: true },
  isError: { label: "Error result", hint: YES_OR_NO },
  unresolved: { label: "Unresolved", hint: YES_OR_NO },
  refused: { label: "Refused", hint: YES_OR_NO, isRare: true },
  stuckUndo: { label: "Stuck undo", hint: YES_OR_NO },
  olderThan: { label: "Older than", hint: "10m" },
  newerThan: { label: "Newer than", hint: "2h" },
  finishedSince: { label: "Finished since", hint: "2026-12-30T09:15Z" },
  finishedUntil: { label: "Finished until", hint: "2026-12-30T10:15Z" },
};

export const LABELS: Query = {
  ...FIRST,
  ...Object.fromEntries(Object.entries(FOLDED).map(([name, { label }]) => [name, label])),
};

export const FilterForm: FC<Mounted & { filter: Query; tools: string[] }> = ({
  base,
  filter,
  tools,
}) => {
  const typed = (name: string, placeholder?: string) => (
    <label>
      {LABELS[name]}
      <input name={name} value={filter[name]} placeholder={placeholder} />
    </label>
  );
  // A value from the URL is offered too, or the next submit would drop it.
  const chosen = (name: string, choices: readonly string[]) => (
    <label>
      {LABELS[name]}
      <select name={name}>
        <option value="">any</option>
        {[...new Set([...choices, filter[name]])].filter(Boolean).map((choice) => (
          <option value={choice} selected={choice === filter[name]}>
            {choice}
          </option>
        ))}
      </select>
    </label>
  );
  const field = ([name, { hint }]: [string, Field]) =>
    typeof hint === "object" ? chosen(name, hint) : typed(name, hint);
  const inForce = Object.entries(FOLDED).filter(([name]) => name in filter);
  const others = Object.entries(FOLDED).filter(([name, { isRare }]) => !(name in filter || isRare));
  return (
    <search>
      <form method="get" action={`${base}/tasks`}>
        <div class="filters first">
          {typed("search", "An id, a task's URL, or text in the arguments")}
          {chosen("tool", tools)}
          {chosen("status", TASK_STATUSES)}
          {chosen("phase", PHASE_CHOICES)}
          <button type="submit">Filter</button>
        </div>
        {inForce.length > 0 && <div class="filters in-force">{inForce.map(field)}</div>}
        <details>
          <summary>More filters</summary>
          <div class="filters">{others.map(field)}</div>
        </details>
        {filter.limit && <input type="hidden" name="limit" value={filter.limit} />}
      </form>
    </search>
  );
};
