// One queue, as a producer or a worker, behind the same few commands. With the option `steps` or
// `transactions`, each task stores that many before it ends.
import { setTimeout as delay } from "node:timers/promises";

const [name, url, options = "{}"] = process.argv.slice(2);
const queue = await (await import(`./queues/${name}.js`)).open(url, JSON.parse(options));

// The same clock in every process of a machine.
const now = () => Number(process.hrtime.bigint()) / 1e6;
const waits = [];
let ran = 0;

const commands = {
  async fill(count) {
    for (let made = 0; made < count; made += 1000) {
      await queue.submitMany(
        Array.from({ length: Math.min(1000, count - made) }, (_, n) => ({ n })),
      );
    }
  },

  /** Tasks a second, from the start of the first handler until the database has all as finished. */
  async drain({ count, settings }) {
    const { promise: allRan, resolve } = Promise.withResolvers();
    let start;
    const began = () => {
      start ??= now();
    };
    const ended = () => {
      began();
      if (++ran === count) resolve();
    };
    await queue.work(settings, ended, began);
    await allRan;
    while (await queue.hasUnfinished()) await delay(2);
    return count / ((now() - start) / 1000);
  },

  /** Seconds from a parent's submit to its end. It runs `count` children, or takes `count` turns. */
  async parent({ tool, count, settings }) {
    await queue.work(settings, () => {});
    const start = now();
    await queue.run(tool, count);
    return (now() - start) / 1000;
  },

  /** The milliseconds from each child's start to the next one's, when a parent calls them in turn. */
  async chain({ count, settings }) {
    const starts = [];
    await queue.work(settings, () => void starts.push(now()));
    await queue.run("chain", count);
    return starts.slice(1).map((start, index) => start - starts[index]);
  },

  async work(settings) {
    await queue.work(settings, ({ n }) => {
      ran++;
      if (settings.timed) waits.push(now() - n);
    });
  },

  async trickle(count) {
    for (let sent = 0; sent < count; sent++) {
      await queue.submit({ n: now() });
      await delay(15);
    }
  },

  waits: () => waits.splice(0),
  ran: () => ran,
};

process.on("message", async ({ name, argument }) =>
  process.send({ value: await commands[name](argument) }),
);
process.on("disconnect", () => process.exit());
process.send({});
