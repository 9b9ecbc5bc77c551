/**
 * A large, skewed table, written past the triggers for speed. From oldest to newest: half the tasks
 * have expired, 40% have finished (1 in 1,000 failed), 5% sleep, and 5% are queued for a tool that
 * nobody serves. Nine in ten belong to `local`. Older than all are five expired tasks of the tool
 * and owner `rare`, five that wait for a signal, and five that are scheduled.
 */
export async function seedTasks(sql, rows) {
  await sql.begin(async (tx) => {
    await tx`set local session_replication_role = replica`;
    await tx`
      insert into taskledger.tasks (
        id, owner, tool, status, attempt, ttl_ms, created_at, deadline_at,
        queued_at, wake_at, waiting_for, finished_at, expires_at, expired, result)
      select
        (lpad(to_hex((extract(epoch from at) * 1000)::bigint), 12, '0') || '7' || substr(md5(n::text), 1, 19))::uuid,
        case when n % 10 = 0 then 'owner' || n % 7 else 'local' end,
        case when place > 0.95 then 'unserved' else 'served' end,
        case when place > 0.9 then 'working' when n % 1000 = 1 then 'failed' else 'completed' end,
        (place <= 0.95)::int, 86400000, at, at + interval '7 days',
        case when place > 0.95 then at end,
        case when place > 0.9 and place <= 0.95 then now() + interval '1 day' end,
        case when place > 0.9 and place <= 0.95 then 'sleep' end,
        case when place <= 0.9 then at end,
        case when place <= 0.5 then at when place <= 0.9 then now() + interval '1 day' end,
        place <= 0.5,
        case when place <= 0.9 then '{"content":[]}'::json end
      from generate_series(1, ${rows}::int) as n,
        lateral (select n::float8 / ${rows}::int as place) as p,
        lateral (select now() - interval '2 hours' - (1 - place) * interval '1 day' as at) as a`;
    await tx`
      insert into taskledger.tasks (
        id, owner, tool, status, deadline_at, queued_at, wake_at, waiting_for, finished_at, expires_at, expired)
      select lpad(n::text, 32, '0')::uuid, name, name, status, now() + interval '7 days', null,
        wake_at, waiting_for, ended, ended, ended is not null
      from (values
        (0, 'rare', 'completed', null, null, now()),
        (5, 'local', 'working', null, 'signal', null),
        (10, 'local', 'working', now() + interval '1 day', null, null)
      ) as kind (first, name, status, wake_at, waiting_for, ended), generate_series(first + 1, first + 5) as n`;
    await tx`
      insert into taskledger.task_events (task_id, at, event, status, attempt, tool, owner, actor)
      select id, created_at, 'created', 'working', 0, tool, owner, owner from taskledger.tasks`;
  });
  await sql`vacuum analyze`;
}
