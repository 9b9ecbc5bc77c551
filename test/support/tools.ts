// Tools whose tasks a test steers.
import { defineTask, defineTool, json, NonRetryableError, z } from "taskledger";

const optional = { taskSupport: "optional" };

export const echo = defineTask({
  name: "echo",
  ...optional,
  input: { say: z.string().default("hello") },
  handler: ({ say }) => say,
});

/** Reports progress, and ends with the value of the signal "go". */
export const hold = defineTask({
  name: "hold",
  ...optional,
  input: z.looseObject({}),
  async handler(_, ctx) {
    await ctx.progress({ progress: 1, total: 4, message: "Holding" });
    return ctx.waitFor("go");
  },
});

export const ask = defineTask({
  name: "ask",
  ...optional,
  input: { message: z.string().default("Which colour?") },
  async handler({ message }, ctx) {
    const reply = await ctx.elicit("colour", { message, schema: z.object({ colour: z.string() }) });
    return reply.action === "accept" ? reply.content.colour : reply.action;
  },
});

export const throwing = defineTask({
  name: "throwing",
  ...optional,
  input: { why: z.string().default("The disk is full") },
  handler({ why }) {
    throw new NonRetryableError(why);
  },
});

export const erring = defineTask({
  name: "erring",
  ...optional,
  handler: () => ({ content: [{ type: "text", text: "No such city" }], isError: true }),
});

export const whoami = defineTask({ name: "whoami", handler: (_, { auth }) => json(auth) });

export const inline = defineTool({ name: "inline", handler: () => "at once" });

export const TOOLS = [echo, hold, ask, throwing, erring, whoami, inline];
