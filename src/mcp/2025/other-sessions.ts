// A client that restarts gets a new session, and only the owner links it to the previous one.
import { and, eq, gt, ne, sql } from "drizzle-orm";
import { build, type Database } from "../../db/database.js";
import { deliveries } from "../../db/schema/index.js";
import type { Follower } from "./session-store.js";

// Every session of an owner watches these, so they must be few.
const MAX_INHERITED = 100;

/** The owner's newest unfinished tasks that a 2025 session follows. */
export async function followedTasks(db: Database, owner: string): Promise<string[]> {
  const rows = await db.query<{ id: string }>(
    `select id from (
       select id from taskledger.tasks where owner = $1 and finished_at is null and worker is null
       union all
       select id from taskledger.tasks where owner = $1 and worker is not null
     ) as unfinished
     where exists (select from taskledger.followers where task_id = unfinished.id)
     order by id desc limit ${MAX_INHERITED}`,
    [owner],
  );
  return rows.map(({ id }) => id);
}

/** Whether a live stream of another session carries this topic. */
export async function isHeldElsewhere(
  db: Database,
  { taskId, session }: Follower,
  topic: string,
): Promise<boolean> {
  const held = await db.run(
    build
      .select({ stream: deliveries.stream })
      .from(deliveries)
      .where(
        and(
          eq(deliveries.taskId, taskId),
          eq(deliveries.topic, topic),
          ne(deliveries.session, session),
          gt(deliveries.heldUntil, sql`now()`),
        ),
      ),
  );
  return held.length > 0;
}
