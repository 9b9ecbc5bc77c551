import { type SQL, sql } from "drizzle-orm";

/** Evaluates `expression` with `actor` as the name that the history gives to its changes. */
export function asActor<Value>(actor: string, expression: SQL): SQL<Value> {
  // CASE fixes the order: the name is set before the expression runs.
  return sql`case when taskledger._act_as(${actor}) is not null then ${expression} end`;
}
