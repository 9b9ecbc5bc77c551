-- An undo has its task's tool, so that it goes to a worker which has the handler. It starts out
-- waiting, and its deadline is ten years off, since its steps' own retry limits bound it.
create or replace function taskledger._make_undos(ids uuid[], retry_of uuid default null)
returns uuid[]
language plpgsql as $$
declare
  made uuid[];
begin
  with undo as (
    insert into taskledger.tasks (
      undo_of, retry_of, origin_id, owner, scopes, tool, arguments, limit_key, priority, ttl_ms,
      poll_interval_ms, deadline_at, queued_at, waiting_for, status_message, created_by, depth,
      alert_for, traceparent, unique_key, started_by
    )
    select t.id, earlier.id, coalesce(earlier.origin_id, earlier.id), t.owner, t.scopes, t.tool,
      t.arguments, t.limit_key, t.priority, t.ttl_ms, t.poll_interval_ms, now() + interval '10 years',
      null, 'earlier', 'Undoing the task ' || t.id, case when earlier.id is null then 'undo' end,
      t.depth, t.alert_for, t.traceparent,
      -- No start joins it, and an equal one finds it by this key and waits.
      case when t.unique_key is not null and taskledger._equal_undo(t) is null
        then 'undo ' || t.unique_key end,
      case when earlier.id is null then taskledger._starters(t.id)
        else taskledger._with_actor(earlier.started_by) end
    from taskledger.tasks t
    left join taskledger.tasks earlier on earlier.id = _make_undos.retry_of
    where t.id = any (ids)
    returning id
  )
  select array_agg(id) into made from undo;
  -- An older snapshot could miss an attempt that still runs. The sweeper then starts them.
  if current_setting('transaction_isolation') = 'read committed' then
    perform taskledger._start_in_turn(made);
  end if;
  return made;
end $$;

comment on function taskledger._make_undos is
  'Internal: makes a task that undoes each of these.';
