import type { Database } from "../db/database.js";
import { decodeCursor, toPage } from "./cursor.js";
import { taskColumns } from "./read.js";
import type { Page, Task } from "./task.js";

const PAGE_SIZE = 50;

export async function listTasks(db: Database, owner: string, cursor?: string): Promise<Page<Task>> {
  // The row comparison leaves tasks_by_owner as the only index that gives this order.
  const rows = await db.query<Task>(
    `select ${taskColumns(false)} from taskledger.tasks t
     where t.owner >= $1 and (t.owner, t.id) < ($1, $2::uuid)
       and t.parent_id is null and not t.expired and (t.expires_at is null or t.expires_at > now())
     order by t.owner desc, t.id desc
     limit ${PAGE_SIZE + 1}`,
    [owner, decodeCursor(cursor)],
  );
  return toPage(rows, PAGE_SIZE);
}
