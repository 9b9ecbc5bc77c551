create or replace function taskledger._record_retention() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set intervalstyle = postgres as $$
begin
  if new.retention is distinct from old.retention then
    insert into taskledger.task_events (event, actor, message, detail)
    values ('retention_changed', taskledger._actor(),
      format('From %s to %s', coalesce(old.retention::text, 'unset'), coalesce(new.retention::text, 'unset')),
      json_build_object('from', old.retention, 'to', new.retention));
  end if;
  return null;
end $$;

comment on function taskledger._record_retention is
  'Internal: writes the event of a change to the retention period.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_retention from public;

create or replace trigger record_retention
after insert or update of retention or delete on taskledger.ledger
for each row execute function taskledger._record_retention();
