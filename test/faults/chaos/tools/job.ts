import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { defineTask, json, NonRetryableError, z } from "taskledger";

/** Writes down what it really did, in a file that no fault in the database can touch. */
export default defineTask({
  name: "job",
  input: { kind: z.string(), n: z.number() },
  retry: { maxAttempts: 100, backoffMs: 5 },
  pollIntervalMs: 200,
  async handler({ kind, n }, ctx) {
    const run = { pid: process.pid, attempt: ctx.attempt };
    const witness = (did, step, value) =>
      appendFileSync(
        process.env.WITNESS,
        `${JSON.stringify({ id: ctx.taskId, did, step, value, ...run })}\n`,
      );
    async function step(name) {
      const value = await ctx.step(name, async () => {
        witness("ran", name);
        // A later attempt is slow, so that a stale one wakes while there is still something to spoil.
        await delay(ctx.attempt > 1 && kind !== "flaky" ? 1500 : n % 150);
        return { ...run, nonce: randomUUID() };
      });
      witness("saw", name, value);
    }

    await step("first");
    await ctx.progress({ progress: 1, total: 2 });
    if (kind === "doomed") throw new NonRetryableError("Doomed");
    if (kind === "flaky" && ctx.attempt < 3) throw new Error("Not yet");
    if (kind === "sleep") await ctx.sleep("nap", 100);
    const schema = z.object({ n: z.number() });
    const reply = kind === "question" && (await ctx.elicit("n", { message: "Which?", schema }));
    await step("second");
    return json({ ...run, n: reply ? reply.content.n : n });
  },
});
