import type { FC } from "hono/jsx";
import type { TreeNode } from "../../children/tree.js";
import { childrenByOutcome, troubleBelow } from "../../operator/wording.js";
import type { Mounted } from "../layout.js";
import { listUrl, State, TaskLink } from "../task-table.js";
import { Bounded } from "./data.js";

// Deeper levels would not fit. They are shown on each task's own page.
const MOST_LEVELS = 5;

/** One line, which keeps its room while it is empty, so that a failure moves no button. */
export const Descendants: FC<Mounted & { top: TreeNode | undefined }> = ({ base, top }) => {
  const found = top && troubleBelow(top).length > 0;
  return (
    <p id="descendants" class={found ? "bad" : "muted"}>
      {found && ["Below it: ", <Trouble base={base} node={top} />]}
      {top && !found && !top.below.countedAll && (
        <a href={listUrl(base, { root: top.id, status: "failed" })}>
          Too many tasks below it to count. Look for failures
        </a>
      )}
    </p>
  );
};

const Trouble: FC<Mounted & { node: TreeNode; suffix?: string }> = ({ base, node, suffix }) => (
  <>
    {troubleBelow(node).map(({ text, filter }) => (
      <>
        <a class="state failed" href={listUrl(base, filter)}>
          {text}
          {suffix}
        </a>{" "}
      </>
    ))}
  </>
);

export const Tree: FC<Mounted & { nodes: TreeNode[] }> = ({ base, nodes }) =>
  nodes[0] && nodes.length > 1 ? (
    <section id="children" class="tree">
      <h2>Children</h2>
      <Bounded name="Children">
        <Children base={base} nodes={nodes} parent={nodes[0]} />
      </Bounded>
    </section>
  ) : null;

const Children: FC<Mounted & { nodes: TreeNode[]; parent: TreeNode }> = ({
  base,
  nodes,
  parent,
}) => {
  const { id, level, counts } = parent;
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  if (total === 0) return null;
  const listed = level < MOST_LEVELS ? nodes.filter((node) => node.parentId === id) : [];
  return (
    <>
      <p class="counts">
        {childrenByOutcome(parent).map(({ text, tone, filter }) => (
          <a class={`state ${tone}`} href={listUrl(base, filter)}>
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
            <State task={child} /> <Trouble base={base} node={child} suffix=" below" />
            <span class="muted">{child.statusMessage}</span>
            <Children base={base} nodes={nodes} parent={child} />
          </li>
        ))}
      </ul>
    </>
  );
};
