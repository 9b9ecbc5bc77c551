create or replace function taskledger._settle(id uuid, kind text, name text, value json)
returns boolean
language plpgsql as $$
begin
  if kind = 'question' then
    return taskledger._answer(id, name, value, null);
  elsif (taskledger._lock_task(id)).finished_at is not null then
    return false;
  elsif taskledger._end_wait(id, kind, name, value) then
    return true;
  end if;
  -- A signal that comes before its wait is kept.
  insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at)
  values (id, kind, name, 'done', value, now())
  on conflict do nothing;
  return found;
end $$;

comment on function taskledger._settle is
  'Internal: records a signal, or an answer that needs no approver.';
