create or replace function taskledger._limit_lock(id text) returns bigint
language sql immutable
return hashtextextended('taskledger limit ' || id, 0);

comment on function taskledger._limit_lock is
  'Internal: the key of a limit''s advisory lock.';

-- Other workers' claims are invisible until they commit, so a limit is counted under a lock.
create or replace function taskledger._lock_limits(limits jsonb) returns boolean
language plpgsql as $$
declare
  id text;
begin
  for id in select l.id from jsonb_to_recordset(limits) as l (id text) order by l.id loop
    if not pg_try_advisory_xact_lock(taskledger._limit_lock(id)) then
      return false;
    end if;
  end loop;
  return true;
end $$;

comment on function taskledger._lock_limits is
  'Internal: takes the locks under which limits are counted, if they are free.';
