create or replace function taskledger._lock_task(id uuid) returns taskledger.tasks
language plpgsql as $$
declare
  task taskledger.tasks;
begin
  select * into task from taskledger.tasks t where t.id = _lock_task.id for no key update;
  if not found then
    raise exception 'Task % was not found', id using errcode = 'TL404';
  end if;
  return task;
end $$;

comment on function taskledger._lock_task is
  'Internal: locks a task, or raises that there is none.';
