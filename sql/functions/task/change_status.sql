-- For work that is done elsewhere, and reports how it is going. Returns false if the task had
-- already finished.
create or replace function taskledger._change_status(id uuid, status text, message text, result json)
returns boolean
language plpgsql as $$
begin
  if status = 'cancelled' and message is null then
    return taskledger.cancel(id);
  elsif status not in ('working', 'input_required') then
    return taskledger._end_task(id, status, message, result);
  elsif (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _change_status.status, status_message = coalesce(message, t.status_message),
    updated_at = now(), progress_at = clock_timestamp()
  where t.id = _change_status.id
    -- A handler's open question must stay in sight.
    and not exists (select from taskledger._questions(t.id));
  perform taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger._change_status is
  'Internal: gives a task any status, with a message and, if the status is final, a result.';
