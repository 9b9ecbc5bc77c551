// Sets of event ids, as ranges that are in order and do not overlap.
import type { IdRange } from "./events.js";

export function includes(ranges: IdRange[], id: number): boolean {
  const range = ranges.findLast(([first]) => first <= id);
  return range !== undefined && id <= range[1];
}

export function between(ranges: IdRange[], from: number, to: number): IdRange[] {
  return ranges
    .map(([first, last]): IdRange => [Math.max(first, from), Math.min(last, to)])
    .filter(([first, last]) => first <= last);
}

export function without(ranges: IdRange[], holes: IdRange[]): IdRange[] {
  const left: IdRange[] = [];
  let next = 0;
  for (let [first, last] of ranges) {
    for (let hole = holes[next]; hole && hole[0] <= last; hole = holes[++next]) {
      if (hole[0] > first) left.push([first, hole[0] - 1]);
      first = Math.max(first, hole[1] + 1);
      if (hole[1] > last) break;
    }
    if (first <= last) left.push([first, last]);
  }
  return left;
}
