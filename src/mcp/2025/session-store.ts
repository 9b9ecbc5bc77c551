// Which 2025 session hears of which task, and on which of its streams. None of this gives access:
// a stream still reads each task as its owner.
import type { Database } from "../../db/database.js";

export interface Follower {
  taskId: string;
  session: string;
  progressToken?: string | number | null;
}

export async function addFollowers(db: Database, followers: Follower[]): Promise<void> {
  // The foreign key waits for a task that is locked, which must not hold up the others.
  const locked = await insertFollowers(db, followers, "skip locked");
  for (const follower of locked) insertFollowers(db, [follower], "").catch(() => {});
}

/** Returns those that are left to add. */
async function insertFollowers(
  db: Database,
  followers: Follower[],
  ifLocked: "skip locked" | "",
): Promise<Follower[]> {
  const rows = await db.query<{ n: number; session: string; isFree: boolean }>(
    `with wanted as materialized (
       select f.*, exists (
         select from taskledger.tasks where id = f.task_id for key share ${ifLocked}) as is_free
       from unnest($1::uuid[], $2::text[], $3::text[]) with ordinality
         as f (task_id, session, token, n)
       where not exists (
         select from taskledger.followers where task_id = f.task_id and session = f.session offset 0)
     ), added as (
       insert into taskledger.followers (task_id, session, progress_token)
       select task_id, session, token::json from wanted where is_free
       order by task_id, session, n
       on conflict do nothing)
     select n, session, is_free from wanted`,
    [
      followers.map(({ taskId }) => taskId),
      followers.map(({ session }) => session),
      followers.map(({ progressToken }) => JSON.stringify(progressToken) ?? null),
    ],
  );
  const added = rows.filter(({ isFree }) => isFree);
  db.hints.send("followed", [...new Set(added.map(({ session }) => session))]);
  return rows.filter(({ isFree }) => !isFree).map(({ n }) => followers[n - 1] as Follower);
}

export function followersIn(db: Database, sessions: string[]): Promise<Follower[]> {
  return db.query("select * from taskledger.followers where session = any ($1::text[])", [
    sessions,
  ]);
}

export async function progressTokensOf(
  db: Database,
  followers: Follower[],
): Promise<Follower["progressToken"][]> {
  const rows = await db.query<Follower>(
    `select (
       select progress_token from taskledger.followers
       where task_id = wanted.task_id and session = wanted.session) as progress_token
     from unnest($1::uuid[], $2::text[]) with ordinality as wanted (task_id, session, n)
     order by n`,
    [followers.map(({ taskId }) => taskId), followers.map(({ session }) => session)],
  );
  return rows.map(({ progressToken }) => progressToken);
}

export async function removeFollower(db: Database, { taskId, session }: Follower): Promise<void> {
  await db.query("delete from taskledger.followers where task_id = $1 and session = $2", [
    taskId,
    session,
  ]);
}

/** How long a dead replica's streams keep their topics. */
export const DELIVERY_HOLD_MS = 5_000;

const HELD_UNTIL = `now() + taskledger._ms(${DELIVERY_HOLD_MS})`;

/** Makes `stream` the one that carries a topic, unless a live stream of the session does. */
export async function takeDelivery(
  db: Database,
  { taskId, session }: Follower,
  topic: string,
  stream: string,
): Promise<boolean> {
  const taken = await db.query(
    `insert into taskledger.deliveries as d (task_id, session, topic, stream, held_until)
     values ($1, $2, $3, $4, ${HELD_UNTIL})
     on conflict (task_id, session, topic) do update
       set stream = excluded.stream, held_until = excluded.held_until
       where d.held_until < now() or d.stream = excluded.stream
     returning 1`,
    [taskId, session, topic, stream],
  );
  return taken.length > 0;
}

export async function renewDeliveries(db: Database, streams: string[]): Promise<void> {
  await db.query(
    `update taskledger.deliveries set held_until = ${HELD_UNTIL}
     where (task_id, session, topic) in (
       select task_id, session, topic from taskledger.deliveries
       where stream = any ($1::uuid[]) for update skip locked)`,
    [streams],
  );
}

export async function releaseDeliveries(db: Database, streams: string[]): Promise<void> {
  await db.query("delete from taskledger.deliveries where stream = any ($1::uuid[])", [streams]);
}

/** Lets another stream take a topic up. */
export async function dropDelivery(
  db: Database,
  { taskId, session }: Follower,
  topic: string,
): Promise<void> {
  await db.query(
    "delete from taskledger.deliveries where task_id = $1 and session = $2 and topic = $3",
    [taskId, session, topic],
  );
}
