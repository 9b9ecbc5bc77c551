// Runs a generated program, and notes in a file each effect, each call and each outcome that it sees.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { errorOf, evaluate } from "./_program.js";

const FAILURES = ["declined", "missing", "down"];
const TOKEN = /(value|declined|missing|down):[\w-]+/;

function notebook({ notes, task }) {
  const run = randomUUID();
  const note = (line) => appendFileSync(notes, `${JSON.stringify({ task, run, ...line })}\n`);
  note({ began: true });

  /** Each outcome is new, so a step that ran twice cannot pass for one that ran once. */
  const effect = (node, name) => async () => {
    const fails = node.fails && Math.random() < 0.6;
    const token = `${fails ? FAILURES[Math.floor(Math.random() * 3)] : "value"}:${randomUUID()}`;
    note({ ran: name, token });
    await delay(node.ms);
    if (fails) throw errorOf(token);
    return token;
  };
  function watched(name, kind, call) {
    note({ called: name, kind });
    const tokenIn = (text) => TOKEN.exec(text)?.[0] ?? text;
    return call.then(
      (value) => {
        const token = tokenIn(JSON.stringify(value ?? null));
        note({ saw: name, kind, token });
        return token;
      },
      (error) => {
        note({ saw: name, kind, token: tokenIn(error.message), failed: true });
        throw error;
      },
    );
  }
  return { note, effect, watched };
}

/** `release` is the package to define them with. */
export function tasksOf({ defineTask, z }, isNew) {
  const child = defineTask({
    name: "child",
    input: z.looseObject({}),
    retry: { maxAttempts: 1 },
    async handler({ node, name, ...book }, ctx) {
      const { effect, watched } = notebook(book);
      const first = `${name}/first`;
      await watched(first, "first", ctx.step("first", effect({ ms: 0 }, first)));
      return ctx.step("work", effect(node, name));
    },
  });

  const program = defineTask({
    name: "program",
    input: { tree: z.any(), notes: z.string(), task: z.number() },
    retry: { maxAttempts: 3, backoffMs: 1 },
    async handler({ tree, ...book }, ctx) {
      const { note, effect, watched } = notebook(book);
      const ownTries = { retry: { maxAttempts: 2, backoffMs: 5 }, timeoutMs: 40 };
      const calls = {
        step: (node, name) => ctx.step(name, effect(node, name)),
        retried: (node, name) => ctx.step(name, effect(node, name), ownTries),
        transaction: (node, name) => ctx.transaction(name, effect(node, name)),
        child: (node, name) => ctx.call(name, child, { node, name, ...book }),
        sleep: ({ ms }, name) => ctx.sleep(name, ms),
        signal: ({ ms }, name) => ctx.waitFor(name, { timeoutMs: ms * 20 }),
        message: ({ ms }, name) => ctx.receive(name, { timeoutMs: ms * 20 }),
        question: ({ ms }, name) =>
          ctx.elicit(name, { message: "?", schema: z.object({}), timeoutMs: ms * 20 }),
      };
      note({ isNew });
      const value = await evaluate(tree, "p", {
        isNew,
        leaf: (node, name) => watched(name, node.kind, calls[node.kind](node, name)),
        race: ctx.race,
        async patched(name) {
          const isOn = await ctx.patched(name);
          note({ patched: name, isOn });
          return isOn;
        },
      }).catch((error) => {
        note({ threw: true });
        throw error;
      });
      // So that a program that succeeds is replayed whole at least once.
      await watched("end", "sleep", ctx.sleep("end", 1));
      return JSON.stringify(value);
    },
  });
  return [program, child];
}
