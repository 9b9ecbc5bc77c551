// Fixes the size of a box, so that what changes inside it moves nothing outside.
import type { Act } from "./sight.js";

function fixing(element: HTMLElement, how: string, style: Partial<CSSStyleDeclaration>): Act {
  return () => {
    const [was, wasFixed] = [element.style.cssText, element.dataset.fixed];
    Object.assign(element.style, style);
    element.dataset.fixed = how;
    return () => {
      element.style.cssText = was;
      if (wasFixed === undefined) delete element.dataset.fixed;
      else element.dataset.fixed = wasFixed;
    };
  };
}

/** Otherwise a longer number in one cell would shift every column. */
export function fixColumns(inside: Element): Act[] {
  const table = inside.closest("table");
  if (!table || getComputedStyle(table).tableLayout === "fixed") return [];
  const heads = [...table.querySelectorAll<HTMLElement>("thead th")];
  if (!heads[0]?.checkVisibility()) return [];
  return [table, ...heads].map((each) =>
    fixing(each, "columns", { width: `${each.getBoundingClientRect().width}px` }),
  );
}

/** One act for each box around `inside`, from the nearest out to its card or row. */
export function fixBoxes(inside: Element): Act[] {
  const acts: Act[] = [];
  let box: Element | null = inside;
  for (; box && !box.matches("[data-live]"); box = box.parentElement) {
    const { display } = getComputedStyle(box);
    const { height } = box.getBoundingClientRect();
    // A table cell ignores a height that is too small, but can be kept to one line.
    const how = display === "table-cell" ? "line" : "height";
    if (box instanceof HTMLElement && display !== "inline" && height > 0)
      acts.push(fixing(box, how, { height: `${height}px` }));
    if (box.matches("section, article, tr, li")) break;
  }
  return acts;
}

export function unfix(box: HTMLElement): Act {
  return () => {
    const undo = fixing(box, "", { width: "", height: "" })();
    delete box.dataset.fixed;
    return undo;
  };
}

export function fixedBoxes(): HTMLElement[] {
  return [...document.querySelectorAll<HTMLElement>("[data-fixed]")];
}

export function isCut(box: HTMLElement): boolean {
  if (box.dataset.fixed === "line") return box.scrollWidth > box.clientWidth;
  return box.dataset.fixed === "height" && box.scrollHeight > box.clientHeight + 1;
}
