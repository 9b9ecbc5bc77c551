// What the filter `search` means: a task's id, part of one, or text in the arguments.

import { and, or, type SQL, sql } from "drizzle-orm";
import { alias } from "drizzle-orm/pg-core";
import { build, type Database } from "../db/database.js";
import { tasks } from "../db/schema/index.js";
import { idArray } from "../db/statement.js";
import { taskIdIn } from "../task/id.js";
import { contains } from "./filter.js";

/** Conditions on `t`. */
export interface Search {
  /** Set if the text is a task's id or the start of one. The arguments are then not searched. */
  byKey?: SQL;
  byText?: SQL;
  /** False for a task that only part of its id has matched, which may be chance. */
  isMeant?: SQL;
}

/** Why a search found a task. `in` is "id", or a path such as "arguments.items[0].sku". */
export interface SearchMatch {
  in: string;
  excerpt: string;
}

const t = alias(tasks, "t");
const START_OF_ID = /^[\da-f]{8}[\da-f-]*$/;
const DIGITS = /^\d+$/;

export async function readSearch(db: Database, text: string | undefined): Promise<Search> {
  if (text === undefined) return {};
  const inArguments = hasInArguments(text);
  const id = taskIdIn(text);
  const byKey = id ? sql`t.id = ${id}::uuid` : startsWith(text.toLowerCase());
  // If no task has it, it is text, such as an order's UUID.
  if (byKey && (await db.run(build.select({ id: t.id }).from(t).where(byKey).limit(1))).length > 0)
    return { byKey, isMeant: id ? undefined : inArguments };
  const inId = hasPartOfId(text.toLowerCase());
  return inId ? { byText: or(inId, inArguments), isMeant: inArguments } : { byText: inArguments };
}

/** Adds `matched` to tasks that this search has found. */
export async function withMatches<Task extends { id: string }>(
  db: Database,
  found: Task[],
  text: string,
): Promise<(Task & { matched: SearchMatch })[]> {
  const matched = sql<SearchMatch>`taskledger._find_in(t.arguments, ${text})`.as("matched");
  const listed = sql`t.id = any (${idArray(found.map(({ id }) => id))})`;
  const rows = await db.run(
    build
      .select({ id: t.id, matched })
      .from(t)
      .where(and(listed, hasInArguments(text))),
  );
  const matches = new Map(rows.map((row) => [row.id, row.matched]));
  return found.map((task) => ({
    ...task,
    matched: matches.get(task.id) ?? { in: "id", excerpt: task.id },
  }));
}

function startsWith(start: string): SQL | undefined {
  const hex = start.replaceAll("-", "");
  if (!START_OF_ID.test(start) || DIGITS.test(start) || hex.length > 32) return undefined;

  return sql`t.id between ${hex.padEnd(32, "0")}::uuid and ${hex.padEnd(32, "f")}::uuid`;
}

/**
 * Digits alone are more likely an order's number, so they need two more: six is the end that the
 * console shows. An id starts with the time, so many share a short start.
 */
function hasPartOfId(part: string): SQL | undefined {
  if (!/^[\da-f-]+$/.test(part)) return undefined;
  const shortestEnd = DIGITS.test(part) ? 6 : 4;
  return or(
    part.length >= shortestEnd ? sql`t.id::text like ${`%${part}`}` : undefined,
    part.length >= shortestEnd + 2 ? sql`t.id::text like ${`${part}%`}` : undefined,
  );
}

function hasInArguments(text: string): SQL {
  // Some writers of JSON escape characters that need no escape. Reading it undoes that.
  const json = sql`case when strpos(t.arguments::text, ${"\\u"}) > 0 or strpos(t.arguments::text, ${"\\/"}) > 0
    then taskledger.readable(t.arguments)::text else t.arguments::text end`;
  const exactly = contains(json, JSON.stringify(text).slice(1, -1));
  // That is slow. No writer escapes these characters, so a plain search rules out most tasks first.
  return /^[\w .,:@%-]+$/.test(text)
    ? sql`(${contains(sql`t.arguments::text`, text)} and ${exactly})`
    : exactly;
}
