create or replace function taskledger._record_rules() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  if tg_op <> 'INSERT' then
    raise exception 'A version of the rules cannot be changed or removed'
      using errcode = 'TL409', hint = 'Edit the file of servers, and send SIGHUP.';
  end if;
  insert into taskledger.task_events (event, actor, message, detail)
  values ('rules_changed', taskledger._actor(), format('Version %s, from %s', new.version, new.file),
    json_build_object('version', new.version, 'servers', new.servers));
  return null;
end $$;

comment on function taskledger._record_rules is
  'Internal: writes the event of a new version of the rules, and keeps the earlier ones as they are.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_rules from public;

create or replace trigger record_rules after insert or update or delete on taskledger.rule_versions
for each row execute function taskledger._record_rules();
