import { isOutage, TooSlowError } from "../errors.js";
import { BusyError, overloaded } from "./errors.js";

interface Waiting<Item, Outcome> {
  item: Item;
  bytes: number;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

const MAX_ITEMS = 1000;
const MAX_BYTES = 2 ** 20;
/** How long one batch may hold up the next. */
const OVERTAKE_MS = 1000;

/**
 * Turns a statement over many items into a function of one item. Items that arrive while a
 * statement runs go into the next one, so a lone caller never waits for a timer.
 *
 * `run` returns an outcome for each item, in order. `bytesOf` estimates what an item sends or
 * fetches. Batches shrink after a time-out, and only an item that times out alone gets the error.
 */
export function batched<Item, Outcome>(
  run: (items: Item[]) => Promise<Outcome[]>,
  bytesOf: (item: Item) => number = () => 0,
): (item: Item) => Promise<Outcome> {
  type Batch = Waiting<Item, Outcome>[];
  const queue: Batch = [];
  let draining = false;
  let maxItems = MAX_ITEMS;
  let slowAlone = 0;

  async function settle(batch: Batch): Promise<void> {
    try {
      const outcomes = await run(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(outcomes[index] as Outcome);
      if (batch.length === maxItems) maxItems = Math.min(Math.ceil(maxItems * 1.1), MAX_ITEMS);
      slowAlone = 0;
    } catch (error) {
      await recover(batch, error);
    }
  }

  async function recover(batch: Batch, error: unknown): Promise<void> {
    if (isOutage(error) && !(error instanceof BusyError)) {
      // Fail the queued items now, or their batches would time out one after another.
      rejectAll([...batch, ...queue.splice(0)], error);
    } else if (batch.length === 1) {
      rejectAll(batch, error);
      if (error instanceof TooSlowError && ++slowAlone > 2)
        rejectAll(queue.splice(0), overloaded());
    } else if (error instanceof TooSlowError) {
      maxItems = Math.ceil(batch.length / 4);
      // Retry only if it was rolled back. Otherwise it may have committed.
      if (error.rolledBack) enqueue(batch, "unshift");
      else rejectAll(batch, overloaded());
    } else if (error instanceof BusyError) {
      // Retry each item alone and in parallel, so that only the locked ones wait again.
      await Promise.all(batch.map((waiting) => settle([waiting])));
    } else {
      // Split the batch, so that one bad item does not fail the rest.
      await settle(batch.slice(0, batch.length >> 1));
      await settle(batch.slice(batch.length >> 1));
    }
  }

  async function drain(): Promise<void> {
    while (queue.length > 0) {
      let count = 0;
      let bytes = 0;
      for (const waiting of queue) {
        bytes += waiting.bytes;
        if (bytes > MAX_BYTES || ++count === maxItems) break;
      }
      let timer: NodeJS.Timeout | undefined;
      await new Promise((next) => {
        timer = setTimeout(next, OVERTAKE_MS);
        void settle(queue.splice(0, count)).then(next);
      });
      clearTimeout(timer);
    }
    draining = false;
  }

  function enqueue(batch: Batch, end: "push" | "unshift"): void {
    queue[end](...batch);
    if (draining) return;
    draining = true;
    setImmediate(drain);
  }

  return (item) =>
    new Promise((resolve, reject) => {
      const waiting = { item, bytes: bytesOf(item), resolve, reject };
      // A large item goes alone, since it would slow down the rest of a batch.
      if (waiting.bytes > MAX_BYTES / 2) void settle([waiting]);
      else enqueue([waiting], "push");
    });
}

function rejectAll(batch: { reject(error: unknown): void }[], error: unknown): void {
  for (const { reject } of batch) reject(error);
}
