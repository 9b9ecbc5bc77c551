import { randomBytes } from "node:crypto";
import { integer, pgTable } from "../../../node_modules/drizzle-orm/pg-core/index.js";

const rows = pgTable("rows", { n: integer("n") });

/** `from` is the build to load. The other options are the ledger's. */
export async function open(databaseUrl, options) {
  const {
    from = "../../..",
    steps = 0,
    transactions = 0,
    limits,
    ttlMs,
    cappedTools = 0,
    ...rest
  } = options;
  const { defineTask, openLedger, z } = await import(`${from}/dist/index.js`);
  const input = z.object({ n: z.number() });
  let run;
  let began;

  async function stores(args, ctx) {
    began?.();
    for (let n = 0; n < steps; n++) await ctx.step(`step-${n}`, () => n);
    for (let n = 0; n < transactions; n++)
      await ctx.transaction(
        `insert-${n}`,
        async (tx) => void (await tx.insert(rows).values({ n })),
      );
    return run(args);
  }
  const noop = defineTask({
    name: "noop",
    input,
    ...(limits && { limits }),
    ...(ttlMs && { ttlMs }),
    handler: steps + transactions > 0 ? stores : (args) => run(args),
  });
  const map = defineTask({
    name: "map",
    input,
    async handler({ n: length }, ctx) {
      await ctx.map(
        "all",
        noop,
        Array.from({ length }, (_, n) => ({ n })),
      );
    },
  });
  const chain = defineTask({
    name: "chain",
    input,
    async handler({ n: count }, ctx) {
      for (let n = 0; n < count; n++) await ctx.call(`call-${n}`, noop, { n });
    },
  });
  const loop = defineTask({
    name: "loop",
    input,
    async handler({ n: turns }, ctx) {
      for (let turn = 0; turn < turns; turn++) {
        await ctx.step(`turn-${turn}`, () => randomBytes(75_000).toString("base64"));
        await ctx.sleep(`wait-${turn}`, 1);
      }
    },
  });
  const capped = Array.from({ length: cappedTools }, (_, n) =>
    defineTask({ name: `capped-${n}`, concurrency: 5, handler() {} }),
  );

  const tools = [noop, map, chain, loop, ...capped];
  const ledger = await openLedger({
    databaseUrl,
    tools,
    ...(!options.from && { seal: false }),
    ...rest,
  });
  const submit = (args) => ledger.submit("noop", args);
  return {
    submit,
    submitMany: (all) => Promise.all(all.map(submit)),
    work({ concurrency }, ...handlers) {
      [run, began] = handlers;
      return ledger.startWorker(concurrency && { concurrency });
    },
    async run(tool, n) {
      const { status, statusMessage } = await ledger.wait(await ledger.submit(tool, { n }));
      if (status !== "completed") throw new Error(statusMessage);
    },
    hasUnfinished: async () =>
      (await ledger.list({ status: "working", limit: 1 })).tasks.length > 0,
  };
}
