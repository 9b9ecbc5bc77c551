-- Housekeeping. Each sweep takes a bounded batch and skips locked rows, so any number may run
-- at once. Locking a row checks its conditions again, so a late renewal or result still wins.

create function taskledger._recover_leases(batch_size integer)
returns table (id uuid, tool text, attempt integer, retrying boolean)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  lost_worker text;
begin
  perform set_config('taskledger.actor', 'sweeper', true);
  for id, tool, attempt, lost_worker in
    select t.id, t.tool, t.attempt, t.worker from taskledger.tasks t
    where t.worker is not null and t.lease_until < now()
    limit batch_size
    for no key update skip locked
  loop
    retrying := taskledger._use_up_attempt(id,
      format('The lease lapsed: %s crashed, froze or lost the database', lost_worker),
      null, true, true);
    return next;
  end loop;
  delete from taskledger.workers w where w.alive_until < now() - interval '1 hour';
end $$;

-- Walks the owners with pending tasks, so that the index which counts those serves here too.
create function taskledger._apply_deadlines(batch_size integer)
returns table (id uuid, tool text, attempt integer)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
  perform set_config('taskledger.actor', 'sweeper', true);
  return query
  with recursive busy (owner) as (
    select min(t.owner) from taskledger.tasks t where t.finished_at is null and t.worker is null
    union all
    select (
      select min(t.owner) from taskledger.tasks t
      where t.finished_at is null and t.worker is null and t.owner > busy.owner)
    from busy where busy.owner is not null
  ),
  overdue as materialized (
    select late.id from busy cross join lateral (
      select t.id from taskledger.tasks t
      where t.owner = busy.owner and t.finished_at is null and t.worker is null
        and t.deadline_at < now()
      limit batch_size
      for no key update skip locked
    ) as late
    union all
    select late.id from (
      select t.id from taskledger.tasks t
      where t.worker is not null and t.deadline_at < now()
      limit batch_size
      for no key update skip locked
    ) as late
    limit batch_size
  )
  update taskledger.tasks t
  set status = 'failed',
    status_message = 'The task did not finish before its deadline'
      || coalesce('. Last error: ' || t.last_error, '')
  where t.id = any (array(select overdue.id from overdue))
  returning t.id, t.tool, t.attempt;
end $$;

-- Reads apply the TTL themselves. The mark takes a task out of the index that lists an owner's.
create function taskledger._apply_retention(retention_ms float8, batch_size integer)
returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  marked integer;
  removed integer;
begin
  perform set_config('taskledger.actor', 'sweeper', true);
  update taskledger.tasks set expired = true
  where id = any (array(
    select id from taskledger.tasks
    where not expired and expires_at <= now()
    order by expires_at limit batch_size
    for no key update skip locked));
  get diagnostics marked = row_count;

  delete from taskledger.tasks
  where id = any (array(
    select id from taskledger.tasks
    where expired and expires_at <= now() - taskledger._ms(retention_ms)
    order by expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;
  return greatest(marked, removed);
end $$;
