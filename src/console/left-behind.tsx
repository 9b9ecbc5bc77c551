import type { FC } from "hono/jsx";
import { FATES, type Fate } from "../db/schema/fates.js";
import { countOf } from "../operator/count.js";
import type { LeftBehind } from "../operator/fleet.js";
import type { Mounted } from "./layout.js";
import { listUrl } from "./task-table.js";

const WORDS: Record<Fate, string> = {
  held: "waiting for the lease to lapse",
  queued: "queued again",
  "taken over": "taken over and unfinished",
  succeeded: "succeeded elsewhere",
  failed: "failed",
  cancelled: "cancelled",
};

/** Where the tasks of a dead worker went. */
export const WhereTasksWent: FC<Mounted & { worker: string; left: LeftBehind[] }> = ({
  base,
  worker,
  left,
}) => {
  const total = left.reduce((sum, { tasks }) => sum + tasks, 0);
  const fates = FATES.flatMap((fate) => left.filter((each) => each.fate === fate));
  return (
    <>
      It held <a href={listUrl(base, { worker, leftBehind: "all" })}>{countOf(total, "task")}</a>
      {fates.map(({ fate, tasks }, place) => (
        <span id={`left-${new URLSearchParams({ worker, fate })}`}>
          {place === 0 ? ": " : ", "}
          <a
            href={listUrl(base, { worker, leftBehind: fate })}
            class={fate === "failed" ? "bad" : undefined}
          >
            {tasks.toLocaleString("en")} {WORDS[fate]}
          </a>
        </span>
      ))}
      .
    </>
  );
};
