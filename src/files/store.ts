import { setTimeout as delay } from "node:timers/promises";
import { and, eq, gt, lte, max, ne, or, sql } from "drizzle-orm";
import { alias } from "drizzle-orm/pg-core";
import { build, type Database } from "../db/database.js";
import { fileRemovals, taskFiles, tasks } from "../db/schema/index.js";
import { isTaskId } from "../task/id.js";
import { type FileKey, OUTPUT } from "./names.js";

export interface FileSummary
  extends Pick<typeof taskFiles.$inferSelect, "name" | "mimeType" | "size"> {
  /** It will not change again. */
  whole: boolean;
}

export interface StoredFile extends FileSummary, FileKey {
  /** Null for an output that nothing has been emitted to. */
  contentId: string | null;
  taskFinished: boolean;
}

/** Whose files may be read. With no `owner`, anyone's. */
export interface Reach {
  owner?: string;
  /** Also those of tasks that are past their TTL. */
  expired?: boolean;
}

// A parent, or a resume of it, may pass on a link to a child's file long after the child's own TTL.
const IN_REACH = `
  t.owner = coalesce($2, t.owner) and ($3 or coalesce(t.expires_at > now(), true) or exists (
    with recursive roots as (
      select id, expires_at from taskledger.tasks where id = t.root_id
      union
      select resumed.id, resumed.expires_at from roots cross join lateral (
        select id, expires_at from taskledger.tasks
        where retry_of = roots.id and origin_id is not null offset 0) as resumed
    )
    select from roots where coalesce(expires_at > now(), true)))`;
const IS_WHOLE = `f.whole or f.name = '${OUTPUT}' and t.finished_at is not null`;

// One batch is over in well under a second.
const REMOVAL_BYTES = 32 * 2 ** 20;
const REMOVAL_ROWS = 2000;

export async function hasTask(db: Database, reach: Reach, id: string): Promise<boolean> {
  const exists = `exists (select from taskledger.tasks t where t.id = $1 and ${IN_REACH})`;
  return isTaskId(id) && db.value(exists, [id, reach.owner ?? null, reach.expired ?? false]);
}

export function filesOf(taskId: string) {
  const [f, t] = [alias(taskFiles, "f"), alias(tasks, "t")];
  const whole = sql<boolean>`${sql.raw(IS_WHOLE)}`.as("whole");
  return build
    .select({ name: f.name, mimeType: f.mimeType, size: f.size, whole, createdAt: f.createdAt })
    .from(f)
    .innerJoin(t, eq(t.id, f.taskId))
    .where(and(eq(f.taskId, taskId), or(gt(f.size, 0), ne(f.name, OUTPUT))));
}

export function listFiles(db: Database, taskId: string): Promise<FileSummary[]> {
  const files = filesOf(taskId).as("files");
  const { name, mimeType, size, whole, createdAt } = files;
  return db.run(build.select({ name, mimeType, size, whole }).from(files).orderBy(createdAt, name));
}

/** `taskId` is the task that attached the file. The file is also found in a resume of that task. */
export async function findFile(
  db: Database,
  reach: Reach,
  { taskId, name }: FileKey,
): Promise<StoredFile | undefined> {
  const [file] = await db.query<StoredFile>(
    `select t.id as task_id, f.name, f.mime_type, f.size, ${IS_WHOLE} as whole, f.content_id,
      t.finished_at is not null as task_finished
    from (
      select task_id, name, mime_type, size, whole, content_id from taskledger.task_files
      where (task_id = $1 or first_task_id = $1) and name = $4
      union all
      select $1, $4, 'text/plain; charset=utf-8', 0, false, null where $4 = '${OUTPUT}'
    ) as f join taskledger.tasks t on t.id = f.task_id
    where ${IN_REACH}
    order by f.content_id nulls last limit 1`,
    [taskId, reach.owner ?? null, reach.expired ?? false, name],
  );
  return file;
}

/** Undefined if some bytes are missing, because the file is being removed. */
export async function readBytes(
  db: Database,
  { contentId }: StoredFile,
  at: number,
  length: number,
): Promise<Uint8Array | undefined> {
  const [row] = await db.query<{ bytes: Uint8Array }>(
    "select taskledger._read_bytes($1, $2, $3) as bytes",
    [contentId, at, length],
    length * 2,
  );
  return row?.bytes.length === length ? row.bytes : undefined;
}

/** Removes a batch of deleted files' chunks, and returns whether there may be more. */
export function removeChunks(db: Database): Promise<boolean> {
  return db.value(`taskledger._remove_chunks(${REMOVAL_BYTES}, ${REMOVAL_ROWS})`);
}

/** Resolves once nothing is left of the files that have been deleted so far. */
export async function finishRemovals(db: Database): Promise<void> {
  const { id } = fileRemovals;
  const [newest] = await db.run(build.select({ id: max(id).as("id") }).from(fileRemovals));
  const left = build
    .select({ id })
    .from(fileRemovals)
    .where(lte(id, newest?.id ?? 0))
    .limit(1);
  while ((await db.run(left)).length > 0) {
    // Another process may hold the rest.
    if (!(await removeChunks(db))) await delay(20);
  }
}
