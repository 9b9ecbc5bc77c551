create or replace function taskledger._record_pause() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  tool text := coalesce(new.name, old.name);
begin
  if coalesce(new.paused, false) <> coalesce(old.paused, false) then
    insert into taskledger.task_events (event, tool, actor, message, detail)
    values (case when new.paused then 'paused' else 'unpaused' end, tool, taskledger._actor(), tool,
      json_build_object('tool', tool));
  end if;
  return null;
end $$;

comment on function taskledger._record_pause is
  'Internal: writes the event of a tool that is paused or unpaused.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_pause from public;

create or replace trigger record_pause after insert or update of paused or delete on taskledger.tools
for each row execute function taskledger._record_pause();
