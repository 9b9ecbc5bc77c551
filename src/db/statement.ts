// Runs what Drizzle builds on our driver, whose rows go to the caller unmapped.
import { Column, fillPlaceholders, is, type Placeholder, SQL, sql } from "drizzle-orm";
import { PgDialect } from "drizzle-orm/pg-core";
import postgres from "postgres";
import type { Query } from "./driver.js";

export interface Statement<Rows> extends PromiseLike<Rows> {
  toSQL(): Compiled;
}

interface Compiled {
  sql: string;
  params: unknown[];
}

export interface RunOptions {
  /** For a statement with placeholders, which is compiled once and reused. Use it on hot paths. */
  values?: Record<string, unknown>;
  /** About how many bytes come back, so that a large read gets more time. */
  returnsBytes?: number;
}

const dialect = new PgDialect();
const reused = new WeakMap<Statement<unknown>, Compiled>();

export function compile(statement: Statement<unknown>, values?: RunOptions["values"]): Compiled {
  let compiled = reused.get(statement);
  if (!compiled) {
    checkKeys(statement);
    compiled = statement.toSQL();
  }
  if (values) reused.set(statement, compiled);
  return { sql: compiled.sql, params: fillPlaceholders(compiled.params, values ?? {}) };
}

/** A row's type has the selection's keys, but the driver keys it by column name in camelCase. */
function checkKeys(statement: object): void {
  const { config } = statement as { config: { fields?: object; returningFields?: object } };
  for (const [key, field] of Object.entries(config.fields ?? config.returningFields ?? {})) {
    const name = is(field, Column) ? field.name : is(field, SQL.Aliased) ? field.fieldAlias : "";
    if (postgres.toCamel(name) === key) continue;
    throw new Error(
      `The rows would have no key "${key}". Select a column of that name, or an expression with .as("${postgres.fromCamel(key)}").`,
    );
  }
}

/** `Database.run`, for the `query` of a transaction. */
export async function runOn<Rows>(
  query: Query,
  statement: Statement<Rows>,
  { values, returnsBytes }: RunOptions = {},
): Promise<Rows> {
  const compiled = compile(statement, values);
  return query(compiled.sql, compiled.params, returnsBytes) as Promise<Rows>;
}

/** `Database.value`, for the `query` of a transaction. */
export async function valueOn<Value>(
  query: Query,
  expression: string | SQL<Value>,
  params?: unknown[],
): Promise<Value> {
  const built =
    typeof expression === "string" ? { sql: expression, params } : dialect.sqlToQuery(expression);
  const [row] = await query<{ value: Value }>(`select ${built.sql} as value`, built.params);
  return row?.value as Value;
}

/** Binds the list as one array. `inArray` would prepare a statement for each length. */
export function anyOf<Of extends Column>(column: Of, list: Of["_"]["data"][] | Placeholder): SQL {
  return sql`${column} = any (${sql.param(list)}::${sql.raw(column.getSQLType())}[])`;
}

export const idArray = (ids: string[]): SQL => sql`${sql.param(ids)}::text[]::uuid[]`;

/** By the database's clock. Null gives null. */
export function fromNow(ms: number | null): SQL<Date> {
  return sql`now() + taskledger._ms(${ms})`;
}
