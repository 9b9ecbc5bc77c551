// Runs a generated program, and notes in a file each outcome that it sees and each step that it runs.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { defineTask, z } from "taskledger";

const retry = { maxAttempts: 1000, backoffMs: 1 };

/** Its outcome is new each time, so a step that ran twice cannot pass for one that ran once. */
async function attempt({ ms, fails }) {
  await delay(ms);
  if (fails) throw new Error(randomUUID());
  return randomUUID();
}

export const child = defineTask({
  name: "child",
  input: z.looseObject({}),
  retry,
  handler: (node) =>
    attempt(node).catch(({ message }) => ({
      content: [{ type: "text", text: message }],
      isError: true,
    })),
});

export const program = defineTask({
  name: "program",
  input: { tree: z.any(), notes: z.string() },
  retry,
  async handler({ tree, notes }, ctx) {
    const run = randomUUID();
    let ended = false;
    const note = (line) =>
      ended || appendFileSync(notes, `${JSON.stringify({ task: ctx.taskId, run, ...line })}\n`);
    const work = (node, name) => () => note({ ran: name }) || attempt(node);
    const leaves = {
      step: (node, name) => ctx.step(name, work(node, name)),
      retried: (node, name) =>
        ctx.step(name, work(node, name), {
          retry: { maxAttempts: 2, backoffMs: 5 },
          timeoutMs: 40,
        }),
      transaction: (node, name) => ctx.transaction(name, work(node, name)),
      child: (node, name) => ctx.call(name, child, node),
      sleep: ({ ms }, name) => ctx.sleep(name, ms),
      signal: ({ ms }, name) => ctx.waitFor(name, { timeoutMs: ms * 20 }),
      message: ({ ms }, name) => ctx.receive(name, { timeoutMs: ms * 20 }),
      question: ({ ms }, name) =>
        ctx.elicit(name, { message: "?", schema: z.object({}), timeoutMs: ms * 20 }),
    };

    function evaluate(node, name) {
      const parts = () => node.parts.map((part, index) => evaluate(part, `${name}.${index}`));
      const [first, second] = [0, 1].map(
        (index) => () => evaluate(node.parts[index], `${name}.${index}`),
      );
      const outcome =
        leaves[node.kind]?.(node, name) ??
        {
          sequence: async () => [await first(), await second()],
          catch: () => first().catch(second),
          finally: () => first().finally(second),
          withdraw: () => ctx.race({ ...parts() }),
        }[node.kind]?.() ??
        Promise[node.kind](parts());
      const saw = (how, value) => note({ saw: name, kind: node.kind, [how]: value });
      return outcome.then(
        (value) => saw("value", value) || value,
        (error) => saw("error", error.message) || Promise.reject(error),
      );
    }

    await evaluate(tree, "p").catch(() => {});
    // So that every program is replayed whole at least once.
    await ctx.waitFor("end");
    ended = true;
  },
});
