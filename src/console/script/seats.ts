// A part that would push others aside is shown further down. A comment node, its "seat", marks
// where it belongs.
import type { Act } from "./sight.js";

const seats = new Map<ChildNode, Comment>();
const seated = new WeakMap<ChildNode, Element>();

export const seatOf = (node: ChildNode): ChildNode => seats.get(node) ?? node;

/** Whether the script put this node here, so that the server's copy of its parent lacks it. */
export function isExtra(node: ChildNode): boolean {
  return seats.has(node) || (node instanceof Element && node.matches("[data-note]"));
}

/** An element's children as the server has them. */
export function childrenOf(parent: Element): ChildNode[] {
  return [...parent.childNodes].flatMap((node) =>
    isExtra(node) ? [] : (seated.get(node) ?? node),
  );
}

/** Returns the seat of a part that has been put out of order, to be inserted where the part belongs. */
export function reserveSeat(part: Element): Comment {
  const seat = new Comment();
  seats.set(part, seat);
  seated.set(seat, part);
  part.toggleAttribute("data-late", true);
  return seat;
}

/** The parts whose seat was inside something that has since been removed. */
export function unseated(): Element[] {
  for (const [part, seat] of seats) if (!part.isConnected && !seat.isConnected) seats.delete(part);
  return [...seats]
    .filter(([, seat]) => !seat.isConnected || seat.parentElement?.closest("[data-gone]"))
    .map(([part]) => part as Element);
}

export function takeSeats(): void {
  for (const [part, seat] of seats) {
    if (seat.isConnected) seat.replaceWith(part);
    (part as Element).removeAttribute("data-late");
  }
  seats.clear();
}

/** Moves as few as it can, since a node that is moved loses focus and selection. */
export function setChildren(parent: Element, nodes: ChildNode[]): ReturnType<Act> {
  const before = [...parent.childNodes];
  const wanted = new Set(nodes);
  for (const node of before) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  return () => void setChildren(parent, before);
}
