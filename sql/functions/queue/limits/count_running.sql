-- Running tasks are counted each time, so a concurrency slot is freed however its task stops.
create or replace function taskledger._count_running(tool text, limits jsonb) returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_object_agg(bucket, running) from (
      select count(*) as running, taskledger._bucket(l.id, coalesce(
        taskledger._key_by(l.by, t.owner, t.limit_key),
        taskledger._key_by(l.by, t.owner, taskledger._limit_key(limits, t.arguments)))) as bucket
      from jsonb_to_recordset(limits) as l (id text, by text, "group" text, concurrency integer)
      cross join lateral (
        select _count_running.tool as name where l."group" is null
        union all
        select p.name from taskledger.tools p
        where l."group" is not null and p.limits is not null
          and p.limits::jsonb @> jsonb_build_array(jsonb_build_object('group', l."group"))
      ) as member
      cross join lateral (
        select r.owner, r.limit_key, r.arguments from taskledger.tasks r
        where r.tool = member.name and r.worker is not null offset 0
      ) as t
      where l.concurrency is not null
      group by bucket
    ) as counted);
end $$;

comment on function taskledger._count_running is
  'Internal: how many tasks run under each concurrency limit and key.';
