// What each kind of task does. ../kinds.ts says what it must then give.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { NonRetryableError } from "taskledger";
import { agent } from "./_agent.js";
import { ORDERS } from "./_orders.js";
import { child, children, gotOf, insertRow, take, toss } from "./_parts.js";
import { CUSTOMERS, linesOfFile, MAP_CONCURRENCY, MAP_WIDTH, STEP_TRIES } from "./_sizes.js";
import { WAITS } from "./_waits.js";

const labelOf = ({ structuredContent }) => structuredContent.label;

const STEPS = {
  async leaf({ step }) {
    await step("only");
  },

  async nap({ ctx, step, n }) {
    await step("before", () => delay(n % 50));
    await ctx.sleep("nap", 20);
  },

  async stumble({ ctx, step, n }) {
    await step("before", () => delay(n % 50));
    if (ctx.attempt === 1) throw new Error("Not yet");
  },

  async race(self) {
    const { ctx, step, n } = self;
    // Chance decides, so that a race which is run again can end another way.
    const { name } = await ctx.race({
      step: step("slow", () => delay(Math.random() * 400)),
      timer: ctx.sleep("timer", 100 + (n % 200)),
      child: ctx.call("child", "flow", child("nap", n)),
    });
    await take(name, self);
  },

  async caught(self) {
    const branch = await self
      .step("toss", () => toss())
      .then(
        () => "value",
        (error) => error.message,
      );
    await take(branch, self);
  },

  async tries({ ctx, step }) {
    const retry = { maxAttempts: STEP_TRIES, backoffMs: 10 };
    const refuse = () => Promise.reject(new Error("Refused"));
    const message = await step("stubborn", refuse, { retry }).catch((error) => error.message);
    await ctx.sleep("replay", 20);
    return message;
  },

  async rows(self) {
    await self.transaction("one", (tx) => insertRow(tx, self, "one"));
    const undone = await self
      .transaction("undone", async (tx) => {
        await insertRow(tx, self, "undone");
        throw new Error("Undone");
      })
      .catch((error) => error.message);
    await self.transaction("two", (tx) => insertRow(tx, self, "two"));
    return undone;
  },

  async row(self) {
    await self.transaction("row", (tx) => insertRow(tx, self, "row"));
  },

  /** Fails until it is resumed, which it tells by a step that another task stored. */
  async fragile({ ctx, step }) {
    const { task } = await step("origin");
    await step("mended", () => {
      if (task === ctx.taskId) throw new NonRetryableError("Broken");
    });
  },

  async files({ ctx, step, n }) {
    await ctx.emit("one ");
    await step("between", () => delay(n % 100));
    await ctx.emit("two ");
    await ctx.attach("lines.txt", async function* () {
      // Each try writes other text, so a file that is made of two tries shows.
      const line = `${randomUUID()}\n`;
      for (let part = 0; part < 10; part++) yield await delay(10, line.repeat(linesOfFile(n) / 10));
    });
    await ctx.sleep("replay", 20);
    await ctx.emit("three");
  },

  async tick({ ctx }) {
    await ctx.sleep("nap", 700);
    return ctx.scheduledAt;
  },
};

const TREES = {
  async tree({ ctx, n }) {
    await ctx.start("aside", "flow", child("nap", n));
    const [branches, answer] = await Promise.all([
      ctx.map("branches", "flow", children(["branch", "branch"], n)),
      ctx.call("ask", "flow", child("ask", n)),
    ]);
    return [branches.map(gotOf), gotOf(answer)];
  },

  async branch({ ctx, n }) {
    return (await ctx.map("rows", "flow", children(["row", "row", "row"], n))).map(labelOf);
  },

  async wide({ ctx, n }) {
    const items = children(Array(MAP_WIDTH).fill("leaf"), n);
    return (await ctx.map("wide", "flow", items, { concurrency: MAP_CONCURRENCY })).map(labelOf);
  },

  felled: ({ ctx, n }) => ctx.map("boughs", "flow", children(["bough", "parked"], n)),
  bough: ({ ctx, n }) => ctx.map("twigs", "flow", children(["endless", "parked", "ask"], n)),

  async resume(self) {
    const { ctx, n } = self;
    await STEPS.row(self);
    return (await ctx.map("parts", "flow", children(["row", "nap", "fragile"], n))).map(labelOf);
  },

  /** Its children give their places back in every way: by ending, waiting, throwing and a cancel. */
  async limits({ ctx, n }) {
    const ofCustomer = (item) => ({ ...item, customer: n % CUSTOMERS });
    const [capped, metered] = await Promise.all([
      ctx.map("capped", "capped", children(["leaf", "nap", "stumble"], n).map(ofCustomer)),
      ctx.map("metered", "metered", children(["row", "row", "row"], n)),
      ctx.race({
        holder: ctx.call("holder", "capped", ofCustomer(child("endless", n))),
        timer: ctx.sleep("timer", 100),
      }),
    ]);
    return [...capped, ...metered].map(labelOf);
  },
};

export const SCRIPTS = { ...STEPS, ...WAITS, ...TREES, ...ORDERS, agent };
