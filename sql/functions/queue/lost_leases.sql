-- Returns the array positions of the leases that this worker no longer holds.
create or replace function taskledger._lost_leases(worker_id text, ids uuid[], tokens integer[])
returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  return array(
    select held.n from unnest(ids, tokens) with ordinality as held (id, token, n)
    where (
      select taskledger._holds(t.worker, t.lease_token, worker_id, held.token)
      from taskledger.tasks t where t.id = held.id
    ) is not true);
end $$;

comment on function taskledger._lost_leases is
  'Internal: the leases that a worker no longer holds.';
