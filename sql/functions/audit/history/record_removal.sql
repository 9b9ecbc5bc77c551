create or replace function taskledger._record_removal() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'removed', status, attempt, tool, owner, taskledger._actor() from old_rows;
  return null;
end $$;

comment on function taskledger._record_removal is
  'Internal: writes the events of removed tasks.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_removal from public;

create or replace trigger record_removal after delete on taskledger.tasks
referencing old table as old_rows
execute function taskledger._record_removal();
