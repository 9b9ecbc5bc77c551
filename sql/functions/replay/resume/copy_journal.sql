-- Leaves out the failures that no call followed, and with `from_step`, that call and all after it.
create or replace function taskledger._copy_journal(from_id uuid, to_id uuid, from_step text default null)
returns void
language plpgsql as $$
declare
  dropped text[] := '{}';
  dropped_steps text[] := '{}';
  dropped_children text[] := '{}';
  -- A resumed parent may pass its own new id. An approval then counts as a plain answer, and so the
  -- approvers are asked again.
  same_call boolean := (
    select count(distinct taskledger.readable(arguments)) = 1 from taskledger.tasks
    where id in (from_id, to_id));
  source taskledger.tasks := (select t from taskledger.tasks t where t.id = from_id);
begin
  if from_step is not null then
    select array_agg(kind || ' ' || name),
      coalesce(array_agg(name) filter (where kind = 'step'), '{}'),
      coalesce(array_agg(name) filter (where kind = 'children' and afresh), '{}')
    into dropped, dropped_steps, dropped_children
    from taskledger._entries_from(from_id, from_step) e
    -- Of an undo, only the calls of a function that has failed run again.
    where source.undo_of is null or exists (
      select from taskledger.task_steps f
      where f.task_id = from_id and f.kind = 'failure' and f.state = 'done'
        and starts_with(from_step, f.name || ':') and starts_with(e.name, f.name || ':'));
    if dropped is null then
      raise exception '"%" is no call of an undo that has failed', from_step using errcode = 'TL400';
    end if;
  end if;

  insert into taskledger.task_steps (
    task_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, approvers, call_seq, optional, inside, next_calls, namesakes, key, keyed_at,
    started_at, later_tries
  )
  select to_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, case when same_call then approvers end, call_seq, optional, inside,
    next_calls, namesakes, key, keyed_at, started_at, later_tries
  from taskledger.task_steps
  where task_id = from_id
    and (taskledger._is_kept(state, blamed, next_calls) or (kind = 'sleep' and from_step is null))
    -- The handler never saw the outcome of such children, so it cannot have branched on it.
    and not (kind = 'children' and seq is null and request ->> 'mode' <> 'start')
    and kind || ' ' || name not in (select unnest(dropped))
    and kind not in ('began', 'tail') and (kind <> 'unheard' or key is not null)
    -- Undos do not depend on each other, so each that failed is tried again.
    and (source.undo_of is null or next_calls is null);

  -- If the new task fails, it must not take back what a task that succeeded has done.
  insert into taskledger.task_steps (task_id, kind, name, state)
  select to_id, 'final', name, 'done' from taskledger.task_steps
  where task_id = to_id and kind in ('step', 'failure', 'children')
    and source.status = 'completed' and not source.is_error
  on conflict do nothing;

  insert into taskledger.task_steps (task_id, kind, name, state, value)
  select to_id, 'repeat', unnest(dropped_steps), 'done', to_json(to_id)
  on conflict (task_id, kind, name) do update set value = excluded.value;

  insert into taskledger.task_messages (task_id, sent_at, value)
  select to_id, sent_at, value from taskledger.task_messages where task_id = from_id order by id;
  if source.has_messages then
    update taskledger.tasks set has_messages = true where id = to_id;
    -- A message that a resume from a step has dropped may be sent again.
    insert into taskledger.message_keys (task_id, key, value_hash)
    select to_id, key, value_hash from taskledger.message_keys
    where task_id = from_id and (from_step is null or value_hash in (
      select taskledger._message_hash(value) from taskledger.task_messages where task_id = to_id
      union all
      select taskledger._message_hash(value) from taskledger.task_steps
      where task_id = to_id and kind = 'message' and state = 'done'));
  end if;

  perform taskledger._copy_files(from_id, to_id, dropped_steps);
  perform taskledger._move_callbacks(from_id, to_id, dropped);

  if source.has_children then
    perform taskledger._cancel_children(from_id, null, wait => true);
    insert into taskledger.child_outcomes (
      task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    )
    select to_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    from taskledger.child_outcomes
    where task_id = from_id and (from_step is null or name in (
      select s.name from taskledger.task_steps s
      where s.task_id = from_id and s.kind = 'children'
        and s.name not in (select unnest(dropped_children))));
    update taskledger.tasks set has_children = true where id = to_id;
  end if;
end $$;

comment on function taskledger._copy_journal(uuid, uuid, text) is
  'Internal: gives a resumed task what the task before it had stored.';
