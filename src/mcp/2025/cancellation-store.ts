// Requests that a 2025 client has cancelled on another replica than the one that is answering them.
import type { Database } from "../../db/database.js";

/** Also clears away those that every replica has had time to see. */
export async function addCancellation(db: Database, request: string): Promise<void> {
  await db.query(
    `with cleared as (
       delete from taskledger.cancelled_requests where request in (
         select request from taskledger.cancelled_requests
         where cancelled_at < now() - interval '1 minute' and request <> $1
         for update skip locked))
     insert into taskledger.cancelled_requests (request, cancelled_at) values ($1, now())
     on conflict (request) do update set cancelled_at = excluded.cancelled_at`,
    [request],
  );
}

/** How many milliseconds ago each of these requests was cancelled, if it was. */
export async function findCancellations(
  db: Database,
  requests: string[],
): Promise<Map<string, number>> {
  const rows = await db.query<{ request: string; ageMs: number }>(
    `select request, date_part('epoch', now() - cancelled_at) * 1000 as age_ms
     from taskledger.cancelled_requests where request = any ($1::text[])`,
    [requests],
  );
  return new Map(rows.map(({ request, ageMs }) => [request, ageMs]));
}
