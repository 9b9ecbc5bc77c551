// Scripts that wait for answers, messages and signals.
import { setTimeout as delay } from "node:timers/promises";
import { z } from "taskledger";
import { children, gotOf, take } from "./_parts.js";

const question = { message: "Which?", schema: z.object({ n: z.number() }) };

async function postUntilAnswered(url, body, signal) {
  for (; ; await delay(200, undefined, { signal })) {
    const init = { method: "POST", body, signal: AbortSignal.timeout(3000) };
    const response = await fetch(url, init).catch(() => {});
    await response?.body.cancel();
    if (response && response.status !== 503) return;
  }
}

export const WAITS = {
  ask: async ({ ctx }) => (await ctx.elicit("n", question)).content.n,

  async approval({ ctx, step, note }) {
    const approval = { message: "Pay?", schema: z.object({}), approvers: "finance" };
    const { action, by } = await ctx.elicit("ok", approval);
    note("held", "ok", { action, by });
    if (action === "accept") await step("pay", () => note("made", "pay"));
    await ctx.sleep("replay", 20);
  },

  async inbox({ ctx }) {
    const received = [];
    for (let turn = 0; !received.at(-1)?.last; turn++) {
      // A receive that loses must leave the message for the next.
      const { value } = await ctx.race({
        message: ctx.receive(`message ${turn}`),
        ...(turn < 3 && { idle: ctx.sleep(`idle ${turn}`, 100) }),
      });
      if (value) received.push(value);
    }
    return received.map(({ number }) => number);
  },

  mail: async ({ ctx }) => [await ctx.receive("a"), await ctx.receive("b"), await ctx.receive("c")],

  /** Its caller settles the first three at about the time of the fourth. */
  async contest(self) {
    const { ctx, n } = self;
    const { name, value } = await ctx.race({
      signal: ctx.waitFor("go"),
      question: ctx.elicit("n", question),
      message: ctx.receive("first"),
      timer: ctx.sleep("timer", 200 + (n % 600)),
    });
    await take(name, self);
    return name === "message" ? value : ctx.receive("second");
  },

  /** The losers of a Promise.race go on, and settle while the winner's branch runs. */
  async wager(self) {
    const { ctx, step, n } = self;
    const branch = await Promise.race([
      ctx.waitFor("go", { timeoutMs: 100 + (n % 300) }).then((sent) => sent ?? "time-out"),
      step("slow", () => delay(Math.random() * 600)).then(() => "step"),
    ]);
    await take(branch, self);
  },

  listener: ({ ctx, n }) => ctx.waitFor("paid", { key: `paid ${n}` }),

  async signals(self) {
    const { ctx, note, n } = self;
    const [byId, byKey, listeners] = await Promise.all([
      ctx.waitFor("go"),
      WAITS.listener(self),
      ctx.map("listeners", "flow", children(["listener", "listener"], n)),
    ]);
    note("held", "signals", [byId, byKey]);
    await ctx.sleep("replay", 20);
    return { byId: [byId], byKey: [byKey, ...listeners.map(gotOf)] };
  },

  async callback({ ctx, step, note, n }) {
    const url = await ctx.callbackUrl("done");
    note("held", "url", url);
    await step("post", ({ signal }) => postUntilAnswered(url, `done ${n}`, signal));
    await ctx.sleep("replay", 20);
    return ctx.waitFor("done");
  },

  // These two never end by themselves, so one that nobody cancels is still there at the end.
  parked: ({ ctx }) => ctx.waitFor("never"),
  endless: ({ note, step }) =>
    step("endless", ({ signal }) => {
      signal.throwIfAborted();
      note("entered");
      return new Promise(() => signal.addEventListener("abort", () => note("left")));
    }),
};
