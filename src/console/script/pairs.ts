// Matches the nodes of a fresh copy of the page to those on the screen.

/** Digits are left out, since a count in a label changes while the link means the same. */
function aimOf(link: Element): string {
  const path = link.getAttribute("href")?.replace(/[?#].*/s, "") ?? "";
  return `${path} ${link.textContent.replace(/[\d,]/g, "")}`;
}

function actionOf(form: Element): string {
  const fixed = form.querySelectorAll<HTMLInputElement>("[type=hidden]:not([name=token])");
  return [form.getAttribute("action"), ...[...fixed].map(({ value }) => value)].join(" ");
}

/** A strict key, and a looser one for the nodes that the first leaves unmatched. */
function keysOf(node: Node): [string, string] {
  if (!(node instanceof Element)) return ["", ""];
  const only = (key: string): [string, string] => [key, key];
  if (node.id) return only(`#${node.id}`);
  if (node.matches("form")) return only(actionOf(node));
  if (node instanceof HTMLButtonElement) return only(`${node.value} ${node.textContent}`);
  if (node.matches("a")) return [node.getAttribute("href") ?? "", aimOf(node)];
  if (node.matches("dt")) return only(node.textContent);
  if (node.matches("dd")) return only(node.previousElementSibling?.textContent ?? "");
  if (node.matches("td, th")) return only("");
  const first = node.matches("li, tr, article") && node.querySelector("a, form");
  if (first) return keysOf(first);
  const form = node.querySelector("form");
  return [form ? actionOf(form) : (node.getAttribute("class") ?? ""), ""];
}

/**
 * Maps fresh nodes to old ones. A link or button is paired only with one that has the same action.
 */
export function pairUp(old: ChildNode[], fresh: ChildNode[]): Map<ChildNode, ChildNode> {
  const pairs = new Map<ChildNode, ChildNode>();
  const unused = new Set(old);
  for (const pass of [0, 1]) {
    const keyOf = (node: Node): string => `${node.nodeName} ${keysOf(node)[pass]}`;
    const byKey = new Map<string, ChildNode[]>();
    for (const node of unused) {
      const key = keyOf(node);
      byKey.set(key, [...(byKey.get(key) ?? []), node]);
    }
    for (const node of fresh) {
      const same = pairs.has(node) ? undefined : byKey.get(keyOf(node))?.shift();
      if (!same) continue;
      pairs.set(node, same);
      unused.delete(same);
    }
  }
  return pairs;
}
