// Compares the page with a fresh copy, and lists the differences as changes that can be taken back.
import { close, hideProblems, isClosed, noteOf, reopen } from "./cards.js";
import { pairUp } from "./pairs.js";
import { childrenOf, isExtra, seatOf, setChildren } from "./seats.js";
import { type Act, together } from "./sight.js";

/** `at` is the element that is edited, or whose children change. */
export type Change = { at: Element; act: Act } & (
  | { kind: "edit" | "order" }
  | { kind: "remove"; parts: Element[] }
  | { kind: "add"; parts: Element[]; put(...nodes: Node[]): void }
  | { kind: "refuse"; why: string }
);

// Set by the reader or by this script.
const OWN_ATTRIBUTE = /^(open|style|data-(late|gone|held|fixed|typed))$/;
const INLINE = "a, span, small, strong, em, code, time, br";

export function changesOf(old: Element, fresh: Element): Change[] {
  if (old.hasAttribute("data-gone")) {
    old.removeAttribute("data-gone");
    reopen(old);
  }
  // A form with an id holds what is being typed, and a token identifies one submission.
  if (old.matches("form[id], [name=token]") || isClosed(old) || old.isEqualNode(fresh)) return [];
  if (old.hasAttribute("data-steady")) return changesOfCards(old, fresh);

  const [had, wanted] = [childrenOf(old), [...fresh.childNodes]];
  const pairs = pairUp(had, wanted);
  const kept = new Set(pairs.values());
  const gone = had.filter((node) => !kept.has(node));
  const within = [...pairs].flatMap(([node, same]) =>
    same instanceof Element ? changesOf(same, node as Element) : [],
  );
  const isText =
    [...had, ...wanted].some((node) => !(node instanceof Element)) ||
    [...gone, ...wanted.filter((node) => !pairs.has(node))].some((node) =>
      (node as Element).matches(INLINE),
    );
  // Half of a change to a sentence would say something untrue, so it is made whole or not at all.
  if (isText) return [...edit(old, fresh, pairs), ...within];
  return [
    ...edit(old, fresh),
    ...removals(gone as Element[]),
    ...reorder(
      old,
      had,
      wanted.flatMap((node) => pairs.get(node) ?? []),
    ),
    ...additions(old, wanted as Element[], pairs),
    ...within,
  ];
}

function setAttribute(element: Element, name: string, value: string | null): void {
  if (value === null) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

/** Changes the attributes, and with `pairs` also the children. */
function edit(old: Element, fresh: Element, pairs?: Map<ChildNode, ChildNode>): Change[] {
  const acts: Act[] = [];
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const [was, now] = [old.getAttribute(name), fresh.getAttribute(name)];
    if (was === now || OWN_ATTRIBUTE.test(name)) continue;
    acts.push(() => {
      setAttribute(old, name, now);
      return () => setAttribute(old, name, was);
    });
  }
  for (const [{ nodeValue: now }, text] of pairs ?? []) {
    const was = text.nodeValue;
    if (was === now) continue;
    acts.push(() => {
      text.nodeValue = now;
      return () => Object.assign(text, { nodeValue: was });
    });
  }
  const nodes = pairs && [...fresh.childNodes].map((node) => pairs.get(node) ?? node);
  if (nodes && !isSameList(nodes, childrenOf(old))) {
    const extras = (): ChildNode[] => [...old.childNodes].filter(isExtra);
    acts.push(() => setChildren(old, [...nodes.map(seatOf), ...extras()]));
  }
  return acts.length > 0 ? [{ kind: "edit", at: old, act: together(acts) }] : [];
}

function isSameList(a: Node[], b: Node[]): boolean {
  return a.length === b.length && a.every((node, index) => node === b[index]);
}

export function removals(gone: Element[]): Change[] {
  return gone.flatMap((part, index) => {
    // A term and its description come and go together.
    if (part.matches("dd") && gone[index - 1]?.matches("dt")) return [];
    const next = gone[index + 1];
    const parts = part.matches("dt") && next?.matches("dd") ? [part, next] : [part];
    const nodes = [...new Set([...parts, ...parts.map(seatOf)])];
    const act = together(
      nodes.map((node) => () => {
        const { parentNode, nextSibling } = node;
        node.remove();
        return () => parentNode?.insertBefore(node, nextSibling);
      }),
    );
    return { kind: "remove", at: part.parentElement ?? part, parts, act };
  });
}

function reorder(parent: Element, had: ChildNode[], kept: ChildNode[]): Change[] {
  if (
    isSameList(
      kept,
      had.filter((node) => kept.includes(node)),
    )
  )
    return [];
  const act: Act = () => {
    const queue = kept.map(seatOf);
    const moved = new Set(queue);
    const nodes = [...parent.childNodes].map((node) => (moved.has(node) && queue.shift()) || node);
    return setChildren(parent, nodes);
  };
  return [{ kind: "order", at: parent, act }];
}

/** One change for each run of new neighbours. */
function additions(parent: Element, wanted: Element[], pairs: Map<Node, ChildNode>): Change[] {
  const runs = new Map<ChildNode | undefined, Element[]>();
  let previous: ChildNode | undefined;
  for (const node of wanted) {
    if (pairs.has(node)) previous = pairs.get(node);
    else runs.set(previous, [...(runs.get(previous) ?? []), node]);
  }
  return [...runs].map(([before, parts]) =>
    addition(parent, parts, (...nodes) =>
      before ? seatOf(before).after(...nodes) : parent.prepend(...nodes),
    ),
  );
}

export function adding(parts: Element[], put: (...nodes: Node[]) => void): Act {
  return () => {
    put(...parts);
    return () => {
      for (const part of parts) part.remove();
    };
  };
}

function addition(at: Element, parts: Element[], put: (...nodes: Node[]) => void): Change {
  return { kind: "add", at, parts, put, act: adding(parts, put) };
}

/** Cards keep their order and are never removed. Closing and reopening move nothing, so are done here. */
function changesOfCards(old: Element, fresh: Element): Change[] {
  const cards = [...fresh.children] as HTMLElement[];
  const arrived = new Map(cards.map((card) => [card.id, card]));
  const changes: Change[] = [];
  for (const card of childrenOf(old) as HTMLElement[]) {
    const same = arrived.get(card.id);
    arrived.delete(card.id);
    const { settledId = "" } = card.dataset;
    if (!same && cards.some(({ dataset }) => dataset.settledId === settledId)) {
      // An answer to the new card says nothing of this one.
      delete card.dataset.settledId;
      close(card, "Replaced by a changed question");
      continue;
    }
    if (card.querySelector("[aria-busy]")) continue;
    const settled = arrived.get(settledId)?.dataset.settled;
    if (settled !== undefined) close(card, settled);
    else if (!same) {
      if (!isClosed(card)) close(card, old.getAttribute("data-steady") ?? "");
    } else {
      const { problem } = same.dataset;
      const isNews = isClosed(card) || problem !== card.dataset.problem;
      if (isClosed(card)) reopen(card);
      if (problem && isNews) changes.push(refusal(card, problem));
      if (!card.querySelector("form[id]")) changes.push(...changesOf(card, same));
    }
  }
  const parts = [...arrived.values()].filter((card) => !card.hasAttribute("data-settled"));
  if (parts.length > 0) changes.push(addition(old, parts, (...nodes) => old.append(...nodes)));
  return changes;
}

/** Says below the form why its answer was refused. */
function refusal(card: HTMLElement, why: string): Change {
  card.dataset.problem = why;
  hideProblems(card);
  const act = adding([noteOf("problem", why)], (...nodes) => card.append(...nodes));
  return { kind: "refuse", at: card, why, act };
}
