-- For external work, which reports how it is going.
create or replace function taskledger._set_status(id uuid, status text, message text) returns boolean
language plpgsql as $$
begin
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _set_status.status, status_message = coalesce(message, t.status_message),
    updated_at = now(), progress_at = clock_timestamp()
  where t.id = _set_status.id
    -- A handler's open question must stay in sight.
    and not exists (select from taskledger._questions(t.id));
  perform taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger._set_status is
  'Internal: records how external work is going.';
