// The lists of one task that have no limit in length, whole or by cursor, for the API and the library.
import { eq, getTableColumns, type SQL, type SQLWrapper, sql } from "drizzle-orm";
import postgres from "postgres";
import { z } from "zod";
import { build, type Database } from "../db/database.js";
import { taskEvents, taskLogs, taskSteps } from "../db/schema/index.js";
import { LedgerError, parseInput, taskNotFound } from "../errors.js";
import { parseExact } from "../exact-json.js";
import { type FileSummary, filesOf, hasTask } from "../files/store.js";
import type { TaskLog } from "../logs/store.js";
import { attemptsOf, stepsOf, type TaskAttempt } from "./past.js";

export type TaskEvent = typeof taskEvents.$inferSelect;
export type TaskStep = typeof taskSteps.$inferSelect;

/** Each is oldest first. */
export interface TaskLists {
  steps: TaskStep[];
  history: TaskEvent[];
  attempts: TaskAttempt[];
  logs: TaskLog[];
  files: FileSummary[];
}

export type ListName = keyof TaskLists;

export type ListPage<Name extends ListName> = Pick<TaskLists, Name> & {
  total: number;
  nextCursor?: string;
};

interface List {
  select(id: string): SQLWrapper;
  fields: string[];
  /** The fields that Postgres hands over as text, so that their numbers stay as they are. */
  json: string[];
  /** The order: by a whole number, and then by text. Together they are unique. */
  place: string;
  tie?: string;
}

const MICROSECONDS = "(extract(epoch from created_at) * 1000000)::bigint";

const LISTS: Record<ListName, List> = {
  steps: {
    select: stepsOf,
    fields: Object.keys(getTableColumns(taskSteps)),
    json: ["request", "value"],
    place: MICROSECONDS,
    tie: "kind || ' ' || name",
  },
  history: {
    select: (id) => build.select().from(taskEvents).where(eq(taskEvents.taskId, id)),
    fields: Object.keys(getTableColumns(taskEvents)),
    json: ["detail"],
    place: "id",
  },
  attempts: {
    select: attemptsOf,
    fields: ["attempt", "startedAt", "endedAt", "ending", "message"],
    json: [],
    place: "attempt",
  },
  logs: {
    select: (id) => build.select().from(taskLogs).where(eq(taskLogs.taskId, id)),
    fields: ["id", "at", "attempt", "step", "level", "message", "fields", "stack"],
    json: ["fields"],
    place: "id",
  },
  files: {
    select: filesOf,
    fields: ["name", "mimeType", "size", "whole"],
    json: [],
    place: MICROSECONDS,
    tie: "name",
  },
};

export const LIST_NAMES = Object.keys(LISTS) as ListName[];

export const pageLimit = z.coerce.number<number | string>().int().min(1).max(500);
const pageOptions = z.strictObject({
  limit: pageLimit.default(50),
  cursor: z.string().optional(),
});

type Row = Record<string, unknown> & { position: string };

/** `choose` ends the statement. It comes before the casts, so no other row's payload is read. */
async function readRows(db: Database, list: List, id: string, choose: SQL): Promise<Row[]> {
  const { fields, json, place, tie = "''::text" } = list;
  const columns = fields.map((field) => {
    const name = postgres.fromCamel(field);
    return [field, sql.raw(`"${name}"${json.includes(field) ? "::text" : ""}`).as(name)];
  });
  const chosen = sql`(
    select * from (select *, ${sql.raw(`${place} as place, ${tie} as tie`)} from ${list.select(id)} as each) as placed
    ${choose}) as chosen`;
  const rows = (await db.runLarge(
    build
      .select({ ...Object.fromEntries(columns), position: sql`place || ' ' || tie`.as("position") })
      .from(chosen)
      .orderBy(sql`place, tie`),
  )) as Row[];
  for (const row of rows) for (const field of json) row[field] &&= parseExact(row[field] as string);
  return rows;
}

function countRows(db: Database, list: List, id: string): Promise<number> {
  return db.value(sql<number>`(select count(*) from ${list.select(id)} as each)`);
}

const withoutPosition = ({ position: _, ...row }: Row): object => row;

/** Every list: whole, or with a `limit`, the latest entries of each. */
export async function readLists(
  db: Database,
  id: string,
  limit: number | undefined,
): Promise<TaskLists & { totals: Record<ListName, number> }> {
  const choose = limit === undefined ? sql`` : sql`order by place desc, tie desc limit ${limit}`;
  const read = await Promise.all(
    LIST_NAMES.map(async (name) => {
      const rows = await readRows(db, LISTS[name], id, choose);
      const total = rows.length === limit ? await countRows(db, LISTS[name], id) : rows.length;
      return { name, rows: rows.map(withoutPosition), total };
    }),
  );
  const lists = Object.fromEntries(read.map(({ name, rows }) => [name, rows]));
  const totals = Object.fromEntries(read.map(({ name, total }) => [name, total]));
  return { ...lists, totals } as never;
}

export async function readListPage<Name extends ListName>(
  db: Database,
  id: string,
  name: Name,
  options: unknown = {},
): Promise<ListPage<Name>> {
  const list = LISTS[parseInput(z.enum(LIST_NAMES), name, "list")];
  const { limit, cursor } = parseInput(pageOptions, options, "options for a page");
  if (!(await hasTask(db, { expired: true }, id))) throw taskNotFound();
  const prefix = `${name} `;
  const after = cursor === undefined ? sql`true` : afterCursor(cursor, prefix);
  const [rows, total] = await Promise.all([
    readRows(db, list, id, sql`where ${after} order by place, tie limit ${limit + 1}`),
    countRows(db, list, id),
  ]);
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  const more = last && { nextCursor: Buffer.from(prefix + last.position).toString("base64url") };
  return { [name]: rows.slice(0, limit).map(withoutPosition), total, ...more } as never;
}

function afterCursor(cursor: string, prefix: string): SQL {
  const text = Buffer.from(cursor, "base64url").toString();
  const [, given, place, tie] = /^(\w+ )(\d{1,18}) ([^\0]*)$/.exec(text) ?? [];
  if (given === prefix) return sql`(place, tie) > (${place}::text::bigint, ${tie}::text)`;
  throw new LedgerError("invalid", "Invalid cursor. Pass the nextCursor of an earlier page.");
}
