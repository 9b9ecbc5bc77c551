create or replace function taskledger.signal(id uuid, name text, value json) returns boolean
language plpgsql as $$
begin
  value := coalesce(value, 'null');
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  elsif taskledger._take_key(id, name) then
    -- A signal by key was sent first, and no worker had delivered it yet.
    perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
    return false;
  elsif taskledger._end_wait(id, 'signal', name, value) then
    return true;
  end if;
  -- A signal that comes before its wait is kept.
  insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
  values (id, 'signal', name, 'done', value, now(), taskledger._actor())
  on conflict do nothing;
  return found;
end $$;

comment on function taskledger.signal(uuid, text, json) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value jsonb) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, jsonb) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value text default null) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, text) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';
