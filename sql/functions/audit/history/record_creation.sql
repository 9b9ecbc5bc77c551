create or replace function taskledger._record_creation() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message, source_ids)
  select id, 'created', status, attempt, tool, owner,
    coalesce(created_by, taskledger._actor()),
    nullif(concat_ws(', ',
      'Child of ' || parent_id,
      'Undo of ' || undo_of,
      'For an event of ' || hook_for,
      case when origin_id is null then 'Retry of ' else 'Resume of ' end || retry_of,
      case when parent_id is null then 'For the failure of ' || alert_for end), ''),
    nullif(array_remove(
      array[parent_id, undo_of, retry_of, hook_for, case when parent_id is null then alert_for end],
      null), '{}')
  from new_rows;
  return null;
end $$;

comment on function taskledger._record_creation is
  'Internal: writes the events of new tasks.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_creation from public;

create or replace trigger record_creation after insert on taskledger.tasks
referencing new table as new_rows
execute function taskledger._record_creation();
