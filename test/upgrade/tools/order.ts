import { defineTask, z } from "taskledger";

/** Stores a step, reports progress, fails once, sleeps and waits. */
export default defineTask({
  name: "order",
  input: { n: z.number() },
  retry: { maxAttempts: 3, backoffMs: 10 },
  async handler({ n }, ctx) {
    const doubled = await ctx.step("double", () => n * 2);
    await ctx.progress(1, 2, "Halfway");
    if (ctx.attempt === 1) throw new Error("The first attempt fails");
    await ctx.sleep("rest", 10);
    return doubled + (await ctx.waitFor("paid"));
  },
});
