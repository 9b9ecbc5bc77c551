import type { FC } from "hono/jsx";
import type { ListedTask, Shortlist } from "../../operator/attention.js";
import { countOf } from "../../operator/count.js";
import { ageOf } from "../../operator/elapsed.js";
import { fitText } from "../../text.js";
import type { Mounted } from "../layout.js";
import { listUrl, TaskLink } from "../task-table.js";

type Props = Mounted & {
  title: string;
  status: "failed" | "input_required";
  /** The heading of the time by which the rows are in order. */
  when: string;
  list: Shortlist<ListedTask>;
};

export const FirstFew: FC<Props> = ({ base, title, status, when, list: { rows, total } }) =>
  total === 0 ? null : (
    <section id={`latest-${status}`} class="shortlist">
      <div class="heading">
        <h2>{title}</h2>
        <a href={listUrl(base, { status })}>{countOf(total, "task")} in all</a>
      </div>
      <table class="cards">
        <thead>
          <tr>
            <th>Task</th>
            <th>Owner</th>
            <th class="number">{when}</th>
            <th>Message</th>
          </tr>
        </thead>
        <tbody>
          {rows.map(({ id, tool, undoOf, owner, at, message }) => (
            <tr id={`${status}-${id}`}>
              <td class="name">
                <TaskLink {...{ base, id, tool, undoOf }} />
              </td>
              <td class="name">{owner}</td>
              <td class="number" data-label={when} title={at.toISOString()}>
                {ageOf(at)} ago
              </td>
              <td class="line muted">{fitText(message ?? "", 140)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
