-- An idempotency key would not do: it lapses with its task's TTL, which may be seconds.
create or replace function taskledger._run_schedule_once(name text, token text) returns boolean
language plpgsql as $$
#variable_conflict use_variable
begin
  perform from taskledger.schedules s where s.name = name for no key update;
  if exists (select from taskledger.manual_runs r where (r.schedule, r.token) = (name, token)) then
    return false;
  end if;
  perform taskledger.run_schedule(name);
  delete from taskledger.manual_runs r
  where r.schedule = name and r.started_at < now() - interval '30 days';
  insert into taskledger.manual_runs (schedule, token) values (name, token);
  return true;
end $$;

comment on function taskledger._run_schedule_once is
  'Internal: runs a schedule now, or returns false if this token has already run it.';
