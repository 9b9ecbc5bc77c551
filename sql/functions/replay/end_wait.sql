create or replace function taskledger._end_wait(
  id uuid, kind text, name text, value json, by text default null
) returns boolean
language plpgsql as $$
begin
  update taskledger.task_steps s
  set state = 'done', value = _end_wait.value, settled_at = now(),
    settled_by = coalesce(by, taskledger._actor())
  where (s.task_id, s.kind, s.name) = (id, _end_wait.kind, _end_wait.name)
    and s.state = 'waiting' and (s.wake_at is null or s.wake_at > now());
  if not found then
    return false;
  end if;
  perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger._end_wait is
  'Internal: gives an open wait its value, and wakes its task.';
