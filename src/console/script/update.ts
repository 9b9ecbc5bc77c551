// Brings the page up to date without moving or replacing anything in sight that can be pressed.
// Each change is tried and measured. One that would move something is made in another way:
// what is new goes further down, what is gone stays and is labelled, and text keeps to its old box.
// What fits in no way is held back and marked, until the reader asks for it.
import { close, isClosed, label } from "./cards.js";
import { adding, type Change, changesOf, removals } from "./changes.js";
import { reserveSeat, takeSeats, unseated } from "./seats.js";
import { PRESSABLE, Sight, shield, together } from "./sight.js";
import { fixBoxes, fixColumns, fixedBoxes, isCut, unfix } from "./sizes.js";

type Addition = Extract<Change, { kind: "add" }>;

export interface Updated {
  arrived: Element[];
  /** How many new parts are out of order, or not shown. */
  news: number;
  /** Whether the page differs from the fresh one in any way. */
  differs: boolean;
}

const ROW = "tr, li, dt, dd, article";

export const liveParts = (): HTMLElement[] => [
  ...document.querySelectorAll<HTMLElement>("[data-live]"),
];

function changesTo(page: Document): Change[] {
  for (const marked of document.querySelectorAll("[data-held]"))
    marked.removeAttribute("data-held");
  const changes = liveParts().flatMap((part) => {
    const fresh = page.getElementById(part.id);
    return fresh ? changesOf(part, fresh) : [];
  });
  return [...changes, ...removals(unseated())];
}

function losesTyping(change: Change): boolean {
  const typed = "[data-typed], :has([data-typed])";
  return change.kind === "remove" && change.parts.some((part) => part.matches(typed));
}

function arrivalsOf(changes: Change[]): Element[] {
  const parts = changes.flatMap((change) => (change.kind === "add" ? change.parts : []));
  return parts.filter((part) => part.isConnected);
}

export function update(page: Document): Updated {
  const sight = new Sight();
  const changes = changesTo(page);
  const mustStay = (change: Change): boolean =>
    losesTyping(change) ||
    (change.kind === "remove" && change.parts.some((part) => sight.hasAnyIn(part)));
  const held = changes.filter(mustStay);
  const refused = tryAll(
    sight,
    changes.filter((change) => !held.includes(change)),
  );
  held.push(...refused.filter((change) => !tryOtherwise(sight, change)));
  for (const change of held) mark(change);

  for (const box of fixedBoxes()) {
    if (box.dataset.fixed !== "columns" && !sight.allows(unfix(box)) && isCut(box))
      box.dataset.held = "cut";
  }
  const arrived = arrivalsOf(changes);
  for (const part of arrived) if (part.matches(`${PRESSABLE}, :has(${PRESSABLE})`)) shield(part);
  const waiting = held.flatMap((change) => (change.kind === "add" ? change.parts : []));
  const late = document.querySelectorAll("[data-late]");
  const news = [...late, ...waiting].filter((part) => !part.matches("dd")).length;
  const differs =
    news > 0 ||
    document.querySelector("[data-held]") !== null ||
    held.some((change) => change.kind !== "refuse" && !losesTyping(change));
  return { arrived, news, differs };
}

/** The reader has asked for it, so everything may move. */
export function rearrange(page: Document): Updated {
  takeSeats();
  for (const box of fixedBoxes()) unfix(box)();
  const changes = changesTo(page);
  for (const change of changes) {
    if (losesTyping(change)) mark(change);
    else change.act();
  }
  return { arrived: arrivalsOf(changes), news: 0, differs: false };
}

/** Returns the changes that would move something. Most updates have none, and need one layout. */
function tryAll(sight: Sight, changes: Change[]): Change[] {
  if (changes.length === 0 || sight.allows(together(changes.map(({ act }) => act)))) return [];
  if (changes.length === 1) return changes;
  const half = changes.length >> 1;
  return [...tryAll(sight, changes.slice(0, half)), ...tryAll(sight, changes.slice(half))];
}

function tryOtherwise(sight: Sight, change: Change): boolean {
  const columns = fixColumns(change.at);
  if (columns.length > 0 && sight.allows(together([...columns, change.act]))) return true;
  if (change.kind === "add") return tryFurtherDown(sight, change);
  if (change.kind !== "edit") return false;
  return fixBoxes(change.at).some((box) => sight.allows(together([...columns, box, change.act])));
}

function tryFurtherDown(sight: Sight, { at, parts, put }: Addition): boolean {
  const isRow = parts.some((part) => part.matches(ROW));
  for (let host: Element | null = at; host; host = host.parentElement) {
    const children = [...host.children];
    // Rows go to the end of their list, and other parts as high up as they can.
    const last = isRow
      ? children.at(-1)
      : children.findLast((child) => sight.hasAnyIn(child) || child.contains(at));
    const act = adding(parts, (...nodes) => last?.after(...nodes));
    const fits = last && (host === at || getComputedStyle(host).display === "block");
    if (fits && sight.allows(together([...fixColumns(at), act]))) {
      put(...parts.map(reserveSeat));
      return true;
    }
    // Outside its card or list, a part would seem to be about something else.
    if (isRow || host.matches(`section, ${ROW}, [data-live]`)) break;
  }
  return false;
}

function mark(change: Change): void {
  if (change.kind === "edit") change.at.setAttribute("data-held", "old");
  if (change.kind === "add") change.at.setAttribute("data-held", "more");
  if (change.kind === "refuse") label(change.at, change.why)?.classList.add("bad");
  if (change.kind !== "remove") return;
  for (const part of change.parts) {
    // Plain text just leaves its space empty.
    const isPlain = !part.matches(`section, ${ROW}, ${PRESSABLE}, :has(${PRESSABLE})`);
    part.setAttribute("data-gone", isPlain ? "blank" : "");
    if (isClosed(part)) continue;
    const text = part.matches("tr") ? "No longer in this list" : "No longer applies";
    close(part, isPlain || part.matches("dt, button") ? "" : text);
  }
}
