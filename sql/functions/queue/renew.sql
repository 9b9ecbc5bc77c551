-- With `waits`, it queues for the lock on the first task. It holds no other lock meanwhile, so it
-- cannot deadlock. It soon gives up, since a long transaction must not use up other tasks' turns.
create or replace function taskledger._renew(
  worker_id text, ids uuid[], tokens integer[], lease_ms integer, waits boolean
) returns setof integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  if waits then
    begin
      set local lock_timeout = '2s';
      perform from taskledger.tasks t
      where t.id = ids[1] and taskledger._holds(t.worker, t.lease_token, worker_id, tokens[1])
      for no key update;
    exception when lock_not_available then null;
    end;
  end if;
  return query
  with held as materialized (
    select * from unnest(ids, tokens) with ordinality as a (id, token, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  -- A later renewal may have overtaken one that waited.
  set lease_until = greatest(t.lease_until, now() + taskledger._ms(lease_ms))
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

comment on function taskledger._renew(text, uuid[], integer[], integer, boolean) is
  'Internal: renews a batch of leases.';
