// Scripts whose effects are taken back when they end badly: by undos, or by a refund in a catch.
import { setTimeout as delay } from "node:timers/promises";
import { NonRetryableError } from "taskledger";
import { child, insertRow, take, toss } from "./_parts.js";
import { LEASE_MS } from "./_sizes.js";

/** It ignores its signal, and has its effect last. Some outlast the lease of a task that has ended. */
function undoable(name, { step, note, n }) {
  async function work({ idempotencyKey }) {
    await delay(name === "charge" && n % 8 === 0 ? 1.5 * LEASE_MS : n % 300);
    note("effect", name, { idempotencyKey });
  }
  function undo(value, { idempotencyKey }) {
    toss(0.2);
    note("undid", name, { idempotencyKey, value });
  }
  return step(name, work, { undo, undoOptions: { retry: { backoffMs: 10 } } });
}

/** One call of each sort that can have an undo. */
async function order(self) {
  const { ctx, transaction, note, n } = self;
  await transaction("reserve", (tx) => insertRow(tx, self, "reserve"), {
    undo(tx) {
      note("undid", "reserve", {});
      return insertRow(tx, self, "undo reserve");
    },
  });
  await ctx.progress({ message: "Reserved" });
  await undoable("charge", self);
  const forOrder = (kind) => ({ ...child(kind, n), order: ctx.taskId });
  await ctx.call("book", "flow", forOrder("book"), {
    undo: () => ctx.call("cancel", "flow", forOrder("unbook")),
  });
  await undoable("ship", self);
}

/** A child's script, whose note goes to the task of its order. */
const booking =
  (did) =>
  async ({ step, note, n, order }) => {
    await step("booking", async () => {
      await delay(n % 300);
      note(did, "book", {}, order);
    });
  };

export const ORDERS = {
  order,
  book: booking("effect"),
  unbook: booking("undid"),

  async "failed order"(self) {
    await order(self);
    throw new NonRetryableError("Sold out");
  },

  async "refused order"(self) {
    await order(self);
    return { isError: true };
  },

  async "stuck order"(self) {
    await order(self);
    await self.ctx.waitFor("never");
  },

  async refund(self) {
    const retry = self.n % 2 ? { maxAttempts: 2, backoffMs: 10 } : undefined;
    try {
      await self.step("ship", () => toss(0.7), { retry });
    } catch (error) {
      await take("refunded", self);
      throw error;
    }
    await take("shipped", self);
  },
};
