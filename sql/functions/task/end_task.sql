create or replace function taskledger._end_task(id uuid, status text, message text, result json default null)
returns boolean
language plpgsql as $$
begin
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _end_task.status, status_message = message, result = _end_task.result
  where t.id = _end_task.id;
  perform taskledger._hint('ended', id);
  return true;
end $$;

comment on function taskledger._end_task is
  'Internal: gives a task a final status.';
