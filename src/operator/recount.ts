// Caches large counts. Stored counters would slow every claim, so tasks are counted on demand,
// which takes time in proportion to their number.

const LARGE = 5000;
const TASKS_PER_MS_KEPT = 10;
const LONGEST_KEPT_MS = 30_000;
// Some counts read much more than they find, and failures take longer to count than successes.
const SLOW_MS = 2000;
const KEPT_PER_MS_TAKEN = 5;

export interface Counted<Value> {
  value: Value;
  /** Set when the value comes from the cache. */
  countedAt?: Date;
}

/** A count of 100,000 tasks is cached for 10 s, and a quick one of fewer than 5,000 not at all. */
export function recounted<Value>(
  count: () => Promise<Value>,
  tasksIn: (value: Value) => number,
): () => Promise<Counted<Value>> {
  let kept: (Counted<Value> & { until: number }) | undefined;
  let counting: Promise<Counted<Value>> | undefined;

  async function countAgain(): Promise<Counted<Value>> {
    const began = performance.now();
    const value = await count();
    const tasks = tasksIn(value);
    const tookMs = performance.now() - began;
    const keptMs = Math.max(
      tasks < LARGE ? 0 : tasks / TASKS_PER_MS_KEPT,
      tookMs < SLOW_MS ? 0 : tookMs * KEPT_PER_MS_TAKEN,
    );
    const until = performance.now() + Math.min(keptMs, LONGEST_KEPT_MS);
    kept = keptMs === 0 ? undefined : { value, countedAt: new Date(), until };
    return { value };
  }

  return async () => {
    if (!kept) return countAgain();
    if (performance.now() < kept.until) return kept;
    counting ??= countAgain().finally(() => {
      counting = undefined;
    });
    return counting;
  };
}
