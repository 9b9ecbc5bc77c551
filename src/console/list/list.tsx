import type { FC } from "hono/jsx";
import { BULK_ACTIONS, VERBS } from "../../operator/bulk-words.js";
import type { TaskList } from "../../operator/overview.js";
import type { Mounted } from "../layout.js";
import { listUrl, TaskTable } from "../task-table.js";
import { Time } from "../time.js";
import { bulkUrl } from "./confirmation.js";
import type { Query } from "./filter-form.js";

type Props = Mounted & { query: Query; found: TaskList; offersChanges: boolean };

export const List: FC<Props> = ({ base, query, found, offersChanges }) => {
  const { tasks, nextCursor, searchedTo } = found;
  const { cursor, ...first } = query;
  const { limit, ...filter } = first;
  const filtered = Object.keys(filter).length > 0;
  const offered = BULK_ACTIONS.filter(
    (action) => action !== "proceed" || filter.phase === "diverged",
  );
  return (
    // A search that ran out of time would stop somewhere else at each refresh.
    <section id="list" data-live={searchedTo ? undefined : "2000"}>
      {offersChanges && filtered && (tasks.length > 0 || searchedTo) && (
        <nav id="bulk" class="links" aria-label="Change all that match">
          <span class="muted">All that match:</span>
          {offered.map((action) => (
            <a href={bulkUrl(base, action, filter)}>{VERBS[action].verb} all…</a>
          ))}
        </nav>
      )}
      {tasks.length > 0 ? (
        <TaskTable base={base} tasks={tasks} search={filter.search} />
      ) : filtered || cursor ? (
        <p class="empty">
          {searchedTo
            ? "No tasks match so far."
            : cursor
              ? "No older tasks match."
              : "No tasks match."}{" "}
          <a href={`${base}/tasks`}>Clear the filters</a>
        </p>
      ) : (
        <p class="empty">
          No tasks yet. Start one from an MCP client, or with <code>taskledger call TOOL</code>.
        </p>
      )}
      <nav id="pages" class="links" aria-label="Pages">
        {searchedTo && (
          <span class="warning">
            Searched back to <Time at={searchedTo} />.
          </span>
        )}
        {cursor && <a href={listUrl(base, first)}>Newest</a>}
        {nextCursor && (
          <a href={listUrl(base, { ...first, cursor: nextCursor })}>
            {searchedTo ? "Search older tasks" : "Older"}
          </a>
        )}
      </nav>
    </section>
  );
};
