// What several scripts are made of.
import { setTimeout as delay } from "node:timers/promises";
import { sql } from "drizzle-orm";

export const gotOf = ({ structuredContent }) => structuredContent.got;

/** A label is unique among one parent's children, so a child that is made twice shows. */
export const child = (kind, n, label = kind) => ({ kind, n, label });
export const children = (kinds, n) =>
  kinds.map((kind, index) => child(kind, n, `${kind} ${index}`));

/** Chance decides, so that a step which is run again can end another way. */
export function toss(failing = 0.5) {
  if (Math.random() < failing) throw new Error("Tails");
}

/** Takes a branch, and then waits, so that a replay has to find the same one. */
export async function take(branch, { ctx, step, note, n }) {
  await step(`after ${branch}`, () => {
    note("took", branch);
    return delay(n % 100);
  });
  await ctx.sleep("replay", 20);
  note("took", branch);
}

export async function insertRow(tx, { ctx, n }, name) {
  await tx.execute(sql`insert into chaos.rows values (${ctx.taskId}, ${name})`);
  await delay(n % 20);
  return "row";
}
