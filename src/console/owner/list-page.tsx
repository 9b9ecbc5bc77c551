import type { FC } from "hono/jsx";
import { ageOf } from "../../operator/elapsed.js";
import type { Page, Task } from "../../task/task.js";
import { fitText } from "../../text.js";
import { State, TaskLink } from "../task-table.js";
import type { Label } from "./read.js";

interface Props {
  root: string;
  found: Page<Task>;
  labels: Map<string, Label>;
  /** The cursor that starts at the first task shown. Refreshes use it, so that no row moves. */
  pinned: string | undefined;
  hasNewer: boolean;
}

export const OwnerListPage: FC<Props> = ({ root, found, labels, pinned, hasNewer }) => {
  const pageAt = (cursor: string): string => `${root}/tasks?${new URLSearchParams({ cursor })}`;
  return (
    <div id="list" class="own" data-live="2000" data-from={pinned && pageAt(pinned)}>
      <div class="heading">
        <h1>Your tasks</h1>
        <nav class="jumps" aria-label="Pages">
          <a class={hasNewer ? undefined : "gone"} href={`${root}/tasks`}>
            Newer
          </a>
          <a
            class={found.nextCursor ? undefined : "gone"}
            href={found.nextCursor && pageAt(found.nextCursor)}
          >
            Older
          </a>
        </nav>
      </div>
      <div id="rows" data-steady="Expired or removed">
        {found.tasks.map((task) => (
          <section id={`task-${task.id}`} class="row">
            <span class="one-line">
              <TaskLink
                base={root}
                id={task.id}
                tool={task.tool}
                undoOf={labels.get(task.id)?.undoOf}
              />
            </span>
            <State task={task} />
            <code class="one-line">{labels.get(task.id)?.arguments}</code>
            <small class="muted" title={task.createdAt.toISOString()}>
              {ageOf(task.createdAt)}
            </small>
            <small class="muted one-line">{fitText(task.statusMessage ?? "", 200)}</small>
          </section>
        ))}
      </div>
      {found.tasks.length === 0 && (
        <p class="empty">No tasks. Those that you start from an MCP client will be here.</p>
      )}
    </div>
  );
};
