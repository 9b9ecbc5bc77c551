import type { FC } from "hono/jsx";
import type { TaskSummary } from "../store/overview.js";
import { type Page, TASK_STATUSES } from "../task/task.js";
import type { Mounted } from "./layout.js";
import { TaskTable } from "./task-table.js";

type Props = Mounted & { filter: Record<string, string>; page: Page<TaskSummary> };

export const ListPage: FC<Props> = ({ base, filter: { cursor, ...filter }, page }) => {
  const link = (query: Record<string, string>): string =>
    `${base}/tasks?${new URLSearchParams(query)}`;
  return (
    <>
      <h1>Tasks</h1>
      <form class="filters" method="get" action={`${base}/tasks`}>
        <label>
          Status
          <select name="status">
            <option value="">any</option>
            {TASK_STATUSES.map((status) => (
              <option selected={status === filter.status}>{status}</option>
            ))}
          </select>
        </label>
        <label>
          Tool
          <input name="tool" value={filter.tool} />
        </label>
        <label>
          Owner
          <input name="owner" value={filter.owner} />
        </label>
        <label>
          Older than
          <input
            name="olderThan"
            value={filter.olderThan}
            placeholder="10m"
            pattern="\s*[\d.]+\s*(ms|s|m|h|d)\s*"
            title="A duration such as 30s, 10m, 2h or 7d"
          />
        </label>
        <button type="submit">Filter</button>
      </form>
      <section id="list" data-live="2000">
        {page.tasks.length > 0 ? (
          <TaskTable base={base} tasks={page.tasks} />
        ) : Object.keys(filter).length > 0 ? (
          <p class="empty">
            No tasks match. <a href={`${base}/tasks`}>Clear the filters</a>
          </p>
        ) : (
          <p class="empty">
            No tasks yet. Start one from an MCP client, or with <code>taskledger call TOOL</code>.
          </p>
        )}
        <nav class="pages" aria-label="Pages">
          {cursor && <a href={link(filter)}>Newest</a>}
          {page.nextCursor && <a href={link({ ...filter, cursor: page.nextCursor })}>Older</a>}
        </nav>
      </section>
    </>
  );
};
