-- A worker has had an outage if it was silent for half a lease, or says that it cannot renew its
-- leases. Other workers may have had one too, and a dead connection takes seconds to replace. So
-- for the next two thirds of a lease it is not steady: see _lapse_counts.
create or replace function taskledger._announce_worker(
  worker_id text, tool_names text[], slots integer, lease integer, cannot_renew boolean, claim_failure text
) returns void
language plpgsql as $$
begin
  insert into taskledger.workers as w (id, tools, concurrency, lease_ms, alive_until, claim_error)
  values (worker_id, tool_names, slots, lease, now() + taskledger._ms(lease), claim_failure)
  on conflict (id) do update
  set tools = excluded.tools, alive_until = excluded.alive_until, claim_error = excluded.claim_error,
    steady_from = case when cannot_renew or taskledger._is_silent(w.alive_until, w.lease_ms)
      then now() + taskledger._ms(greatest(lease / 1.5, 2000)) else w.steady_from end;
end $$;

comment on function taskledger._announce_worker is
  'Internal: records that a worker lives, and whether it has been away.';
