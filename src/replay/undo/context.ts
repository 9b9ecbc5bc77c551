// An undo function closes over the `ctx` of the replay that found it, and that replay is over.

import { AsyncLocalStorage } from "node:async_hooks";
import type { TaskContext, TaskLogger } from "../../tools/context.js";
import { RUN } from "../context.js";

// It names the borrower, since an async context also reaches whatever the worker starts next.
const loans = new AsyncLocalStorage<{ to: TaskContext; ctx: TaskContext }>();
const LEVELS = ["debug", "info", "warn", "error"] as const;

/** Inside `work`, the functions and the signal of the borrower are those of `ctx`. */
export type Lend = <Value>(ctx: TaskContext, work: () => Value) => Value;

export function lenderTo(to: TaskContext): Lend {
  return (ctx, work) => loans.run({ to, ctx }, work);
}

/** `own`, or what has been lent to it. */
export function lendable(own: TaskContext): TaskContext {
  const present = (): TaskContext => {
    const loan = loans.getStore();
    return loan?.to === own ? loan.ctx : own;
  };
  const log = Object.fromEntries(
    LEVELS.map((level) => [
      level,
      (message: string, fields?: object) => present().log[level](message, fields),
    ]),
  ) as TaskLogger;
  return new Proxy(own, {
    get(_, key) {
      if (key === "log") return log;
      if (key === "signal" || key === RUN) return Reflect.get(present(), key);
      const value = Reflect.get(own, key);
      if (typeof value !== "function" || !Object.hasOwn(own, key)) return value;
      return (...args: unknown[]) => Reflect.get(present(), key)(...args);
    },
  });
}

/** The calls that the journal keeps, each of which takes a name first. */
const NAMED = [
  "step",
  "transaction",
  "sleep",
  "waitFor",
  "callbackUrl",
  "elicit",
  "receive",
  "patched",
  "call",
  "map",
  "start",
  "attach",
] as const;

export type NamedCall = (typeof NAMED)[number];

/** `ctx`, with `through` in place of each of its named calls. */
export function intercepted(
  ctx: TaskContext,
  through: (call: NamedCall, args: unknown[]) => unknown,
): TaskContext {
  return new Proxy(ctx, {
    get: (_, key) =>
      NAMED.includes(key as NamedCall)
        ? (...args: unknown[]) => through(key as NamedCall, args)
        : Reflect.get(ctx, key),
  });
}
