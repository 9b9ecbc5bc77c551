-- It never waits, so a transaction left open on the row ties up no connection. The worker tells a
-- lock from a lost lease with _lost_leases, and tries again.
create or replace function taskledger._lock_lease(id uuid, worker text, token integer)
returns boolean
language plpgsql as $$
begin
  perform taskledger._act_as(worker);
  return exists (select from taskledger._lock_held(id, worker, token));
end $$;

comment on function taskledger._lock_lease is
  'Internal: locks a task for its attempt, unless the lease is lost or the row is locked.';
