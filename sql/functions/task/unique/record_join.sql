create or replace function taskledger._record_join() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'joined', status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks where id = new.task_id;
  return null;
end $$;

comment on function taskledger._record_join is
  'Internal: writes the event of a start that joins a task.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_join from public;

create or replace trigger record_join after insert on taskledger.task_joins
for each row execute function taskledger._record_join();
