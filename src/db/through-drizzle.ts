import type { SQL } from "drizzle-orm";
import type { PgDatabase, PgQueryResultHKT } from "drizzle-orm/pg-core";
import { LedgerError } from "../errors.js";
import { translateError } from "./errors.js";

/**
 * A Drizzle database or transaction, on any of its Postgres drivers. Drizzle's own type would
 * refuse one that comes from another copy of the package.
 */
export interface DrizzleDatabase {
  execute(query: SQL): PromiseLike<unknown>;
}

type Builder = PgDatabase<PgQueryResultHKT>;

/** Builds a statement on the application's own database, and runs it. */
export type RunStatement = <Rows>(build: (db: Builder) => PromiseLike<Rows>) => Promise<Rows>;

// No such table, column, function or schema.
const NOT_MIGRATED = ["42P01", "42703", "42883", "3F000"];

export function throughDrizzle(drizzle: DrizzleDatabase): RunStatement {
  // `withReplicas` would send each select to a replica, which may not have the task yet.
  const db = ("$primary" in drizzle ? drizzle.$primary : drizzle) as Builder;
  return async (build) => {
    try {
      const statement = build(db);
      // Turn off Drizzle's cache for selects, since it cannot see what other processes change.
      (statement as { $withCache?(on: false): unknown }).$withCache?.(false);
      return await statement;
    } catch (error) {
      // Drizzle's error quotes the bound values, and has the driver's as its cause.
      const cause = ((error as Error).cause ?? error) as { code?: string };
      if (!NOT_MIGRATED.includes(cause.code ?? "")) throw translateError(cause);
      throw new LedgerError(
        "conflict",
        "The database is not up to date. Run `taskledger migrate`.",
      );
    }
  };
}

/** Some drivers return the rows, and some an object that has them. */
export function rowsOf<Row>(outcome: unknown): Row[] {
  return Array.isArray(outcome) ? outcome : (outcome as { rows: Row[] }).rows;
}
