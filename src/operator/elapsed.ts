const UNITS: [string, number][] = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
];

/** A length of time in its largest whole unit, spelled as settings and filters spell it. */
export function formatDuration(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= each) ?? ["ms", 1];
  return `${Math.max(0, Math.floor(ms / size))}${unit}`;
}

export function ageOf(time: Date | string): string {
  return formatDuration(Date.now() - new Date(time).getTime());
}

/** With the next unit too, for comparing lengths: "1.9s", "3d 4h". */
export function formatPrecisely(ms: number): string {
  if (ms < 1) return "<1ms";
  if (ms >= 1000 && ms < 60_000) return `${Math.floor(ms / 100) / 10}s`;
  const index = UNITS.findIndex(([, size]) => ms >= size);
  const [[, size = 1] = [], [unit, part = Infinity] = []] = index < 0 ? [] : UNITS.slice(index);
  const rest = Math.floor((ms % size) / part);
  return rest > 0 ? `${formatDuration(ms)} ${rest}${unit}` : formatDuration(ms);
}
