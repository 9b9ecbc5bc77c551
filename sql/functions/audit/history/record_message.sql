create or replace function taskledger._record_message() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, case tg_op when 'INSERT' then 'message_sent' else 'message_unreceived' end,
    status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks
  -- A message that is older than its task was copied by a resume, and was not sent again.
  where id = new.task_id and (created_at <= new.sent_at or tg_op = 'UPDATE');
  return null;
end $$;

comment on function taskledger._record_message is
  'Internal: writes the event of a message that is sent, or is never received.';

create or replace trigger record_message after insert on taskledger.task_messages
for each row execute function taskledger._record_message();

create or replace trigger record_unreceived after update on taskledger.task_messages
for each row when (new.unreceived and not old.unreceived)
execute function taskledger._record_message();

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_message from public;
