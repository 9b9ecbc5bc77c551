import { and, type SQL, sql } from "drizzle-orm";
import { alias } from "drizzle-orm/pg-core";
import { build, type Database } from "../db/database.js";
import { tasks } from "../db/schema/index.js";
import { idArray } from "../db/statement.js";
import { byColumns, byText, type TaskFilter } from "./filter.js";
import { readSearch } from "./search.js";

interface Search {
  filter: TaskFilter;
  /** A further condition on `t`. */
  where?: SQL;
  from: "newest" | "oldest";
  /** The search starts after this id. */
  after: string | undefined;
  limit: number;
}

interface Found {
  ids: string[];
  /** If time ran out: the id to continue after, and when the first unread task was created. */
  stoppedAt?: { id: string; createdAt: Date };
}

const t = alias(tasks, "t");
const SEARCH_MS = 500;
// A count on Queues links to its cause, and the list must find all that was counted.
const CAUSE_MS = 4000;

/** The ids of the tasks that match, in order. A search through text stops when its time is up. */
export async function findTasks(db: Database, search: Search): Promise<Found> {
  const { filter, where, from, after, limit } = search;
  const { byKey, byText: bySearch } = await readSearch(db, filter.search);
  const text = and(bySearch, byText(filter));
  const few = await fewTasks(db, filter);
  const [beyond, direction] = from === "newest" ? [sql`<`, sql`desc`] : [sql`>`, sql`asc`];
  // Ordering by an expression keeps the planner from scanning the primary key for a few tasks.
  const order = sql`${filter.parent || few ? sql`coalesce(t.id, t.id)` : sql`t.id`} ${direction}`;
  const previous = text ? sql`lag(t.id) over (order by ${order})` : sql`null`;
  const limitMs = bySearch || filter.message ? SEARCH_MS : CAUSE_MS;
  const timeIsUp = sql`clock_timestamp() > (select statement_timestamp() + taskledger._ms(${limitMs}))`;
  // Once time is up, every row passes untested with a null, which fills the limit and ends the
  // scan. The first row is always tested, so that a continued search makes progress.
  const matches = text
    ? sql`case when ${timeIsUp} and ${previous} is not null then null else ${text} end`
    : sql`true`;
  const conditions = and(
    after ? sql`t.id ${beyond} ${after}::uuid` : sql`true`,
    byKey,
    few && sql`t.id = any (${idArray(few)})`,
    byColumns(filter),
    where,
  );
  const seen = build
    .select({
      id: t.id,
      createdAt: t.createdAt,
      previous: sql<string>`${previous}`.as("previous"),
      matches: sql<boolean | null>`${matches}`.as("matches"),
    })
    .from(t)
    .where(conditions)
    .orderBy(order)
    .as("seen");
  const rows = await db.run(
    build
      .select()
      .from(seen)
      .where(sql`${seen.matches} is not false`)
      // A literal, so that a generic plan still knows how few rows are wanted.
      .limit(sql.raw(String(limit)) as never),
  );
  const unread = rows.find((row) => !row.matches);
  return {
    ids: rows.slice(0, unread && rows.indexOf(unread)).map((row) => row.id),
    stoppedAt: unread && { id: unread.previous, createdAt: unread.createdAt },
  };
}

/** The ids of the tasks of the filter's tool or owner, if there are few. Otherwise undefined. */
async function fewTasks(db: Database, filter: TaskFilter): Promise<string[] | undefined> {
  const { tool = null, owner = null } = filter;
  if (tool === null && owner === null) return undefined;
  const ids = await db.value<string[] | null>("taskledger._few_tasks($1, $2)", [tool, owner]);
  return ids ?? undefined;
}
