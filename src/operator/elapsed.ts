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
