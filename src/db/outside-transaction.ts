import { LedgerError } from "../errors.js";
import type { Driver } from "./driver.js";

/** A JSON payload has no functions, so it cannot be mistaken for a transaction. */
function namesTransaction(given: unknown): boolean {
  const { execute, unsafe, query } = Object(Object(given).transaction);
  return [execute, unsafe, query].some((each) => typeof each === "function");
}

/**
 * Makes the methods of `api` reject a `{ transaction }` that they would ignore, since their effect
 * would outlive its rollback. `places` says which argument of which method may have one.
 *
 * They also reject where they would wait for ever: inside a transaction that has the only
 * connection. The driver cannot refuse them itself, since it could not tell them from the writes of
 * `ctx.log` and `ctx.emit`, which nothing inside the transaction waits for.
 */
export function outsideTransaction<Api extends object>(
  { isReservedByCaller }: Pick<Driver, "isReservedByCaller">,
  name: string,
  api: Api,
  places: Record<string, number> = {},
): Api {
  for (const [method, call] of Object.entries(api)) {
    if (typeof call !== "function") continue;
    const refuse = (why: string) =>
      Promise.reject(new LedgerError("invalid", `${name}.${method} ${why}`));
    const place = places[method];
    Reflect.set(api, method, (...args: unknown[]): unknown => {
      const given = args.findIndex(namesTransaction);
      if (given === -1 && isReservedByCaller?.()) {
        return refuse(
          "was called inside ctx.transaction, which has the embedded database's only connection. Call it after the transaction, or use tx.",
        );
      }
      if (given === -1 || given === place) return call.apply(api, args);
      return refuse(
        place === undefined
          ? "takes no transaction. Call its SQL function on that transaction instead."
          : `takes { transaction } as argument ${place + 1}, and got it as argument ${given + 1}.`,
      );
    });
  }
  return api;
}
