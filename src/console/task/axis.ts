// A timeline's axis. Long waits are shortened, or a wait of days would leave the work no width.
export interface Span {
  from: number;
  to: number;
}

export interface Axis extends Span {
  /** The stretches that are not drawn to scale. */
  cuts: Span[];
  /** A time's place, from 0 to 100. */
  at(time: number): number;
}

// A wait is shortened if it is this many times as long as everything that is drawn to scale.
const CUT_RATIO = 5;
const SHORTEST_CUT_MS = 1000;
const MOST_CUTS = 30;
const CUT_WIDTH = 14;
const ALL_CUTS_WIDTH = 42;

const lengthOf = ({ from, to }: Span): number => to - from;
const covers = (spans: Span[], gap: Span): boolean =>
  spans.some(({ from, to }) => from <= gap.from && to >= gap.to);

/** Time that a span of `work` covers is never shortened. */
export function axisOf(bars: Span[], work: Span[]): Axis {
  const times = bars.flatMap(({ from, to }) => [from, to]);
  const edges = [...new Set(times)].sort((a, b) => a - b);
  const [from = 0, to = from] = [edges[0], edges.at(-1)];
  const idle = edges
    .slice(1)
    .map((edge, index) => ({ from: edges[index] as number, to: edge }))
    .filter((gap) => lengthOf(gap) >= SHORTEST_CUT_MS && !covers(work, gap))
    .sort((a, b) => lengthOf(b) - lengthOf(a))
    .slice(0, MOST_CUTS);

  let cuts: Span[] = [];
  let toScale = to - from;
  let rest = toScale;
  for (const [index, gap] of idle.entries()) {
    rest -= lengthOf(gap);
    if (rest < 1 || lengthOf(gap) < CUT_RATIO * rest) continue;
    cuts = idle.slice(0, index + 1);
    toScale = rest;
  }

  const cutWidth = Math.min(CUT_WIDTH, ALL_CUTS_WIDTH / cuts.length);
  const perMs = (100 - cutWidth * cuts.length) / (toScale || 1);
  function at(time: number): number {
    let place = (time - from) * perMs;
    for (const cut of cuts) {
      const inside = Math.min(Math.max(time - cut.from, 0), lengthOf(cut));
      place += (inside / lengthOf(cut)) * cutWidth - inside * perMs;
    }
    return place;
  }
  return { from, to, cuts: cuts.sort((a, b) => a.from - b.from), at };
}
