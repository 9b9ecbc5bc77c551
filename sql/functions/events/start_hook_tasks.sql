-- Reads each task's row or its first event, since either one may have been removed.
create or replace function taskledger._stems_from_hook(id uuid) returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return exists (
    with recursive line (task_id, actor) as (
      select _stems_from_hook.id, null::text
      union
      select source, first.actor from line
      cross join lateral (
        (select t.created_by,
          array_remove(array[t.parent_id, t.undo_of, t.retry_of, t.hook_for, t.alert_for], null)
        from taskledger.tasks t where t.id = line.task_id)
        union all
        (select e.actor, e.source_ids from taskledger.task_events e
        where e.task_id = line.task_id and e.event = 'created')
        limit 1
      ) as first (actor, source_ids)
      cross join unnest(first.source_ids) as source
    )
    select from line where starts_with(actor, 'hook:'));
end $$;

comment on function taskledger._stems_from_hook is
  'Internal: whether a hook started this task, or one whose child, retry, undo or alert it is.';

-- A handler may leave a submit unawaited, so one counts for a minute after its task ends. A later
-- one comes from something that the handler left running, such as a connection.
create or replace function taskledger._works_for_hook(id uuid) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from taskledger.tasks t where t.id = _works_for_hook.id
      and (t.finished_at is null or t.finished_at > now() - interval '1 minute')
  ) and taskledger._stems_from_hook(id);
end $$;

comment on function taskledger._works_for_hook is
  'Internal: whether a task that this one''s handler submits now stems from a hook.';

-- The cursor moves in the transaction that starts the tasks, so each event starts one. Returns how
-- many it started, or null if another process, a prune or an erasure came first.
create or replace function taskledger._start_hook_tasks(
  name text, was text, becomes text, gap boolean, starts json
) returns integer
language plpgsql set jit = off as $$
declare
  hook taskledger.hooks;
  requests json;
  started uuid[];
begin
  -- An erasure must either find the new task, or have blanked its event by now.
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return null;
  end if;
  select * into hook from taskledger.hooks h
  where h.name = _start_hook_tasks.name and h.cursor = was for no key update skip locked;
  if not found then
    return null;
  end if;

  select json_agg(json_build_object(
    'tool', hook.tool, 'owner', hook.owner, 'scopes', hook.scopes, 'actor', 'hook:' || hook.name,
    'hookFor', e."taskId", 'arguments', s.arguments,
    -- With empty keys, a unique tool gets a new task and joins no existing one.
    'keys', '[]'::json) order by s.id)
  into requests
  from json_to_recordset(starts) as s (id bigint, arguments text)
  join json_to_recordset(taskledger._events(array(
    select id from json_to_recordset(starts) as s (id bigint)
  ))) as e (id bigint, "taskId" uuid, owner text) using (id)
  where e.owner is not null and not taskledger._stems_from_hook(e."taskId");
  started := array(select id from taskledger._insert_tasks(requests));

  update taskledger.hooks h
  set cursor = becomes, gap_at = case when gap then now() else h.gap_at end,
    last_at = case when started = '{}' then h.last_at else now() end,
    last_task_id = coalesce(started[cardinality(started)], h.last_task_id)
  where h.name = hook.name;
  return cardinality(started);
end $$;

comment on function taskledger._start_hook_tasks is
  'Internal: starts a hook''s task for each of these events, and moves its cursor past them.';
