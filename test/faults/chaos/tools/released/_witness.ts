import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";

/** A handler writes down what it really did, in a file that no fault in the database can touch. */
export function witness(ctx) {
  const run = { task: ctx.taskId, pid: process.pid, attempt: ctx.attempt };
  function note(did, step, value, task = run.task) {
    const entry = { ...run, task, did, step, value, at: new Date() };
    appendFileSync(process.env.NOTES, `${JSON.stringify(entry)}\n`);
  }

  /** A step's function, whose value tells which run of it was stored. */
  const signed =
    (name, work) =>
    async (...given) => {
      note("ran", name, given.at(-1)?.idempotencyKey);
      return { ...run, nonce: randomUUID(), gave: await work?.(...given) };
    };
  const saw = (name) => (value) => {
    note("saw", name, value);
    return value;
  };
  return {
    run,
    note,
    step: (name, work, options) => ctx.step(name, signed(name, work), options).then(saw(name)),
    transaction: (name, work, options) =>
      ctx.transaction(name, signed(name, work), options).then(saw(name)),
  };
}
