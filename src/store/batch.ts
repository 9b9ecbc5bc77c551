import { isOutage } from "../task/errors.js";

interface Waiting<Item, Outcome> {
  item: Item;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

const MAX_ITEMS = 1000;
const MAX_SIZE = 8 * 2 ** 20;

/**
 * Turns a statement over many items into a function of one. Whatever has gathered when the last
 * statement returns goes into the next, so a lone caller waits for nothing.
 *
 * `run` returns an outcome for each item, in order. `sizeOf` keeps large payloads from sharing.
 */
export function batched<Item, Outcome>(
  run: (items: Item[]) => Promise<Outcome[]>,
  sizeOf: (item: Item) => number = () => 0,
): (item: Item) => Promise<Outcome> {
  const queue: Waiting<Item, Outcome>[] = [];
  let draining = false;

  async function settle(batch: Waiting<Item, Outcome>[]): Promise<void> {
    try {
      const outcomes = await run(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(outcomes[index] as Outcome);
    } catch (error) {
      if (isOutage(error)) {
        // Those behind would each wait out a time-out of their own.
        for (const { reject } of [...batch, ...queue.splice(0)]) reject(error);
      } else if (batch.length === 1) {
        batch[0]?.reject(error);
      } else {
        // One odd item must not fail the rest.
        await settle(batch.slice(0, batch.length >> 1));
        await settle(batch.slice(batch.length >> 1));
      }
    }
  }

  async function drain(): Promise<void> {
    while (queue.length > 0) {
      let count = 0;
      let size = 0;
      for (const { item } of queue) {
        size += sizeOf(item);
        if (++count === MAX_ITEMS || size >= MAX_SIZE) break;
      }
      await settle(queue.splice(0, count));
    }
    draining = false;
  }

  return (item) =>
    new Promise((resolve, reject) => {
      queue.push({ item, resolve, reject });
      if (draining) return;
      draining = true;
      setImmediate(drain);
    });
}
