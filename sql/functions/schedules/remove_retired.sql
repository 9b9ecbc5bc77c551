-- For a week a retired schedule keeps its pause and its missed run, in case a process comes back.
create or replace function taskledger._remove_retired_schedules() returns void
language plpgsql as $$
begin
  perform taskledger._act_as('scheduler');
  delete from taskledger.schedule_declarations where alive_until < now() - interval '7 days';
  if found then
    delete from taskledger.schedules s
    where s.declared_in <> '{}' and not exists (
      select from taskledger.schedule_declarations d where d.id = any (s.declared_in));
  end if;
end $$;

comment on function taskledger._remove_retired_schedules is
  'Internal: removes the schedules that no process has declared for a week.';
