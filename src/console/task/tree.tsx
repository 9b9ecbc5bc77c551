import type { FC } from "hono/jsx";
import type { TreeNode } from "../../children/tree.js";
import { byStatus } from "../../operator/count.js";
import type { Mounted } from "../layout.js";
import { listUrl, State, TaskLink } from "../task-table.js";

// Deeper levels would not fit. They are shown on each task's own page.
const MOST_LEVELS = 5;

export const Tree: FC<Mounted & { nodes: TreeNode[] }> = ({ base, nodes }) =>
  nodes[0] ? (
    <section id="children" class="tree">
      <h2>Children</h2>
      <Children base={base} nodes={nodes} parent={nodes[0]} />
    </section>
  ) : null;

const Children: FC<Mounted & { nodes: TreeNode[]; parent: TreeNode }> = ({
  base,
  nodes,
  parent: { id, level, counts },
}) => {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  if (total === 0) return null;
  const listed = level < MOST_LEVELS ? nodes.filter((node) => node.parentId === id) : [];
  return (
    <>
      <p class="counts">
        {byStatus(counts).map(([status, text]) => (
          <a class={`state ${status}`} href={listUrl(base, { parent: id, status })}>
            {text}
          </a>
        ))}
        {listed.length < total && (
          <a href={listUrl(base, { parent: id })}>List all {total.toLocaleString("en")}</a>
        )}
      </p>
      <ul>
        {listed.map((child) => (
          <li id={`child-${child.id}`}>
            <TaskLink base={base} id={child.id} tool={child.tool} />{" "}
            {child.step !== null && <code class="muted">{`${child.step}[${child.index}]`}</code>}{" "}
            <State task={child} /> <span class="muted">{child.statusMessage}</span>
            <Children base={base} nodes={nodes} parent={child} />
          </li>
        ))}
      </ul>
    </>
  );
};
