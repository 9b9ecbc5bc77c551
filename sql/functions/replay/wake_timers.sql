-- `next_ms` is the time until the next timer is due. `any_queued` says that there may be a task to claim.
create or replace function taskledger._wake_timers(
  actor text, out woken uuid[], out any_queued boolean, out next_ms float8, out any_diverged boolean
)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  delivered record;
  has_backlog boolean;
  parents uuid[];
  next_release timestamptz;
begin
  perform taskledger._act_as(actor);
  parents := array(select distinct f.task_id from taskledger.follow_ups f limit 500);
  perform taskledger._follow_up(parents);
  any_queued := cardinality(parents) > 0;
  has_backlog := taskledger._cancels_left() = 0;
  if has_backlog then
    -- Cancel running tasks ahead of the backlog, so that their handlers stop.
    perform taskledger._cancel_abandoned(array(
      select t.id from taskledger.tasks t
      where t.worker is not null and t.root_id is not null
        and taskledger._is_abandoned(t.parent_id, t.parent_step)
      for no key update skip locked));
  end if;

  woken := array(
    select t.id from taskledger.tasks t
    where t.wake_at <= now()
    order by t.wake_at
    limit 500
    for no key update skip locked);

  if cardinality(woken) > 0 then
    perform taskledger._time_out(s.task_id, s.kind, s.name) from taskledger.task_steps s
    where s.task_id = any (woken) and s.state = 'waiting' and s.wake_at <= now();
    perform taskledger._wake(id) from unnest(woken) as id;
  end if;

  select extract(epoch from min(t.wake_at) - clock_timestamp()) * 1000 into next_ms
  from taskledger.tasks t
  where t.wake_at > case when cardinality(woken) = 500 then '-infinity' else now() end;

  select min(b.release_at) into next_release from taskledger.rate_buckets b;
  if next_release > now() then
    next_ms := least(next_ms, extract(epoch from next_release - clock_timestamp()) * 1000);
  elsif next_release is not null and taskledger._release_held(array(
    select b.id from taskledger.rate_buckets b where b.release_at <= now()
    order by b.release_at limit 500))
  then
    any_queued := true;
    next_ms := 0;
  end if;

  if (select c.id from taskledger.key_checks c order by c.awaited, c.id limit 1) is not null then
    delivered := taskledger._deliver_keys();
    woken := woken || delivered.woken;
    next_ms := case when delivered.more then 0 else next_ms end;
  end if;
  any_queued := any_queued or cardinality(woken) > 0;
  next_ms := case when has_backlog then 0 else next_ms end;
  -- The ORDER BY makes the planner use the index.
  any_diverged := (select d.task_id from taskledger.divergences d order by d.task_id limit 1) is not null;
end $$;

comment on function taskledger._wake_timers is
  'Internal: wakes the tasks whose time has come, or whose key has its signal.';
