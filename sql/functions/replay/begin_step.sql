-- An earlier attempt's transaction for this step can never commit, but its locks would block this
-- one for as long as its worker is frozen. Returns false if this attempt's own lease is lost.
create or replace function taskledger._begin_step(id uuid, worker text, token integer, name text)
returns boolean
language plpgsql as $$
declare
  key bigint := hashtextextended('taskledger step ' || id || name, 0);
begin
  if pg_try_advisory_xact_lock(key) then
    return true;
  elsif taskledger._lost_leases(worker, array[id], array[token]) <> '{}' then
    return false;
  end if;
  perform pg_terminate_backend(l.pid) from pg_locks l join pg_stat_activity a using (pid)
  where l.locktype = 'advisory' and l.granted and (l.classid::bigint << 32 | l.objid::bigint) = key
    and a.usename = current_user and a.datname = current_database();
  perform pg_advisory_xact_lock(key);
  return true;
end $$;

comment on function taskledger._begin_step is
  'Internal: ends a transaction that an earlier attempt left open for the same step.';
