-- Tasks as their owners may see them. The pairs come from many requests at once.
create or replace function taskledger._read(ids uuid[], owners text[]) returns setof taskledger.tasks
language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
  return query
  select t.*
  from unnest(ids, owners) as wanted (id, owner)
  cross join lateral (select * from taskledger.tasks where id = wanted.id offset 0) as t
  where t.owner = wanted.owner and (t.expires_at is null or t.expires_at > now());
end $$;

comment on function taskledger._read is
  'Internal: tasks as their owners may see them.';
