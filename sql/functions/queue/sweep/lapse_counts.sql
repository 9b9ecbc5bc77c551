-- A lapsed lease shows that its worker has died only if the worker could have renewed it, and after
-- an outage all leases have lapsed. So a lapse counts only if some worker has been connected for
-- long enough for the others to reconnect. With no such worker, nobody could take the task over
-- anyway.
create or replace function taskledger._lapse_counts(worker_id text) returns boolean
language plpgsql stable as $$
begin
  -- A worker that has just started is steady at once, and does not know if Postgres has just
  -- restarted.
  return pg_postmaster_start_time() < now() - interval '2 s'
    and exists (
      select from taskledger.workers w
      where w.steady_from <= now() and not taskledger._is_silent(w.alive_until, w.lease_ms))
    and not exists (select from taskledger.workers w where w.id = worker_id and w.steady_from > now());
end $$;

comment on function taskledger._lapse_counts is
  'Internal: whether this worker has had the chance to renew what has lapsed.';
