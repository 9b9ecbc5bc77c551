-- With `once`, an earlier retry of the same sort is returned in place of a new one.
create or replace function taskledger._retry(id uuid, resume boolean, once boolean, from_step text)
returns uuid
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  earlier taskledger.tasks;
  retry_id uuid;
begin
  if from_step is not null and not resume then
    raise exception 'Only a resume can start from a step. A plain retry starts from nothing.'
      using errcode = 'TL400';
  elsif task.undo_of is not null then
    return taskledger._retry_undo(task, from_step);
  end if;
  perform taskledger._raise_refusal(taskledger._retry_refusal(id, false, false), 'TL409');
  select * into earlier from taskledger.tasks t
  where once and t.retry_of = task.id and (t.origin_id is not null) = resume
  limit 1;
  if found and from_step is not null and earlier.from_step is distinct from from_step then
    raise exception 'Task % has already been resumed, as %. Resume that one from "%".',
      id, earlier.id, from_step using errcode = 'TL409';
  elsif found then
    return earlier.id;
  end if;
  perform taskledger._raise_refusal(taskledger._retry_refusal(id, resume, from_step is not null), 'TL409')
  where resume;

  perform taskledger._hint('queued');
  retry_id := (taskledger._submit(json_build_object(
    'tool', task.tool, 'arguments', task.arguments::text, 'owner', task.owner,
    'scopes', task.scopes, 'priority', task.priority, 'ttlMs', task.ttl_ms, 'retryOf', id,
    'scheduledAt', task.scheduled_at, 'alertFor', task.alert_for,
    'originId', case when resume then coalesce(task.origin_id, id) end))).id;
  if resume then
    perform taskledger._copy_journal(id, retry_id, from_step);
  end if;
  update taskledger.tasks t set from_step = _retry.from_step
  where t.id = retry_id and _retry.from_step is not null;
  perform taskledger._wait_for_undos(retry_id);
  -- A parent that is resumed later must go on from the new task, even once this one is removed.
  update taskledger.child_outcomes o set latest_id = retry_id, had_journal = true
  where o.latest_id = task.id;
  return retry_id;
end $$;

comment on function taskledger._retry(uuid, boolean, boolean, text) is
  'Internal: starts a task again, from the start or from its journal.';
