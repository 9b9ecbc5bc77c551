// Which tasks each 2025 session follows, and which of its streams delivers each topic. These rows
// grant no access: a stream still reads each task as its owner.

import { and, eq, isNotNull, sql } from "drizzle-orm";
import { build, type Database } from "../../db/database.js";
import { deliveries, followers as followerRows } from "../../db/schema/index.js";
import { anyOf, fromNow } from "../../db/statement.js";
import { fitText } from "../../text.js";

export type Follower = typeof followerRows.$inferInsert;

// The statements that run for each task or stream are built once, with placeholders.
const given = sql.placeholder;

export async function addFollowers(db: Database, followers: Follower[]): Promise<void> {
  // The foreign key check waits for a locked task, so those are added apart from the batch.
  const locked = await insertFollowers(db, followers, "skip locked");
  for (const follower of locked) insertFollowers(db, [follower], "").catch(() => {});
}

/** Returns the followers that were skipped because their task is locked. */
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
  return db.run(build.select().from(followerRows).where(anyOf(followerRows.session, sessions)));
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

const REMOVE_FOLLOWER = build
  .delete(followerRows)
  .where(and(eq(followerRows.taskId, given("taskId")), eq(followerRows.session, given("session"))));

export async function removeFollower(db: Database, { taskId, session }: Follower): Promise<void> {
  await db.run(REMOVE_FOLLOWER, { values: { taskId, session } });
}

/** How long a dead replica's streams keep their topics. */
export const DELIVERY_HOLD_MS = 5_000;

const heldUntil = fromNow(DELIVERY_HOLD_MS);

const TAKE_DELIVERY = build
  .insert(deliveries)
  .values({
    taskId: given("taskId"),
    session: given("session"),
    topic: given("topic"),
    stream: given("stream"),
    heldUntil,
  })
  .onConflictDoUpdate({
    target: [deliveries.taskId, deliveries.session, deliveries.topic],
    set: { stream: sql`excluded.stream`, heldUntil, refusal: null },
    setWhere: sql`${deliveries.heldUntil} < now() or ${deliveries.stream} = excluded.stream
      or ${deliveries.refusal} is not null`,
  })
  .returning({ stream: deliveries.stream });

/** Makes `stream` the one that carries a topic, unless a live stream of the session does. */
export async function takeDelivery(
  db: Database,
  { taskId, session }: Follower,
  topic: string,
  stream: string,
): Promise<boolean> {
  const taken = await db.run(TAKE_DELIVERY, { values: { taskId, session, topic, stream } });
  return taken.length > 0;
}

export async function renewDeliveries(db: Database, streams: string[]): Promise<void> {
  const { taskId, session, topic, stream } = deliveries;
  const unlocked = build
    .select({ taskId, session, topic })
    .from(deliveries)
    .where(anyOf(stream, streams))
    .for("update", { skipLocked: true });
  await db.run(
    build
      .update(deliveries)
      .set({ heldUntil })
      .where(sql`(${taskId}, ${session}, ${topic}) in ${unlocked}`),
  );
}

const RELEASE = build.delete(deliveries).where(anyOf(deliveries.stream, given("streams")));

export async function releaseDeliveries(db: Database, streams: string[]): Promise<void> {
  await db.run(RELEASE, { values: { streams } });
}

const MAX_REFUSAL = 1000;

/** Frees a question's topic, and stores the refusal for the stream that asked it. */
export async function refuseDelivery(
  db: Database,
  { taskId, session }: Follower,
  topic: string,
  refusal: string,
): Promise<void> {
  const ofFollower = and(eq(deliveries.taskId, taskId), eq(deliveries.session, session));
  await db.run(
    build
      .update(deliveries)
      .set({ refusal: fitText(refusal, MAX_REFUSAL) })
      .where(and(ofFollower, eq(deliveries.topic, topic))),
  );
}

/** The refusals stored for this stream, by topic. */
export async function refusalsOf(db: Database, stream: string): Promise<Map<string, string>> {
  const { topic, refusal } = deliveries;
  const rows = await db.run(
    build
      .select({ topic, refusal })
      .from(deliveries)
      .where(and(eq(deliveries.stream, stream), isNotNull(refusal))),
  );
  return new Map(rows.map((row) => [row.topic, row.refusal as string]));
}
