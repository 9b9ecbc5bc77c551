// The tools that the tasks-* scenarios call.
import { setTimeout as delay } from "node:timers/promises";
import { defineTask, defineTool, NonRetryableError, text, z } from "taskledger";

const pollIntervalMs = 100;
const confirm = z.object({ confirm: z.boolean().optional() });

export const greet = defineTool({
  name: "greet",
  description: "Greets someone, inline",
  input: z.object({ name: z.string() }),
  handler: ({ name }) => `Hello, ${name}!`,
});

export const slowCompute = defineTask({
  name: "slow_compute",
  description: "Works for some seconds",
  input: z.object({ seconds: z.number().min(0).max(600), label: z.string().default("work") }),
  taskSupport: "optional",
  pollIntervalMs,
  async handler({ seconds, label }, { signal }) {
    await delay(seconds * 1000, undefined, { signal });
    return `${label} took ${seconds} s`;
  },
});

export const failingJob = defineTask({
  name: "failing_job",
  description: "Returns an error result",
  pollIntervalMs,
  handler: () => ({ ...text("The job did not work out"), isError: true }),
});

export const protocolErrorJob = defineTask({
  name: "protocol_error_job",
  description: "Throws",
  pollIntervalMs,
  handler() {
    throw new NonRetryableError("The job broke");
  },
});

export const confirmDelete = defineTask({
  name: "confirm_delete",
  description: "Asks one question",
  input: z.object({ filename: z.string().default("the file") }),
  pollIntervalMs,
  async handler({ filename }, ctx) {
    const reply = await ctx.elicit("confirm", { message: `Delete ${filename}?`, schema: confirm });
    return reply.action === "accept" && reply.content.confirm ? "Confirmed" : "Not confirmed";
  },
});

export const multiInput = defineTask({
  name: "multi_input",
  description: "Asks two questions at once",
  pollIntervalMs,
  async handler(_, ctx) {
    const replies = await Promise.all(
      ["first", "second"].map((name) => ctx.elicit(name, { message: name, schema: confirm })),
    );
    return replies.map(({ action }) => action).join(", ");
  },
});
