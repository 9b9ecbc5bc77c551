import { and, eq, getTableColumns, isNull, sql } from "drizzle-orm";
import { batched } from "../db/batch.js";
import { build, type Database } from "../db/database.js";
import { taskLogs } from "../db/schema/index.js";

/** A line of `ctx.log`, or with a `stack`, a failed attempt or step. */
export type TaskLog = Omit<typeof taskLogs.$inferSelect, "taskId" | "key" | "position">;

/** A line as a worker stores it. Its fields are JSON text. */
export type NewLine = Omit<typeof taskLogs.$inferSelect, "id" | "fields"> & {
  fields: string | null;
};

/** The key of the line that says how many were dropped. */
export const DROPPED = "dropped";

export function bytesOfLine({ message, fields, stack }: NewLine): number {
  return 200 + message.length + (fields?.length ?? 0) + (stack?.length ?? 0);
}

/** Takes lines of one task. False means that the task's row is locked for now. */
export type LogWriter = (lines: NewLine[]) => Promise<boolean>;

/** For one worker. The lines of all its tasks share a statement. */
export function createLogWriter(db: Database): LogWriter {
  return batched(
    async (batch: NewLine[][]) => {
      const ids = batch.map(([line]) => line?.taskId);
      const locked = await db.value<unknown[]>(
        "taskledger._write_logs($1::uuid[], $2::text::json)",
        [ids, JSON.stringify(batch.flat())],
      );
      return ids.map((id) => !locked.includes(id));
    },
    (lines) => lines.reduce((sum, line) => sum + bytesOfLine(line), 0),
  );
}

export type KeptLine = Pick<NewLine, "key" | "attempt" | "position"> & { dropped: number | null };

const KEPT_LINES = build
  .select({
    key: taskLogs.key,
    attempt: taskLogs.attempt,
    position: taskLogs.position,
    dropped: sql<number | null>`
      case ${taskLogs.key} when ${DROPPED} then (${taskLogs.fields} ->> 'dropped')::float8 end`.as(
      "dropped",
    ),
  })
  .from(taskLogs)
  .where(and(eq(taskLogs.taskId, sql.placeholder("id")), isNull(taskLogs.stack)));

/** The lines that earlier runs have logged, so that a replay does not log them again. */
export function readKeptLines(db: Database, id: string): Promise<KeptLine[]> {
  return db.run(KEPT_LINES, { values: { id } });
}

/** Oldest first. */
export function readLogs(db: Database, id: string): Promise<TaskLog[]> {
  const { taskId, key, position, ...shown } = getTableColumns(taskLogs);
  return db.runLarge(build.select(shown).from(taskLogs).where(eq(taskId, id)).orderBy(shown.id));
}
