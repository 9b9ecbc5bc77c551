-- Batches skip a locked row, so that an open transaction delays only its own task and no two
-- batches deadlock. The worker sends a skipped row again.
create or replace function taskledger._lock_held(id uuid, worker_id text, token integer)
returns table (row_id tid)
language sql stable as $$
  select t.ctid from taskledger.tasks t
  where t.id = _lock_held.id and taskledger._holds(t.worker, t.lease_token, worker_id, token)
  for no key update skip locked
$$;

comment on function taskledger._lock_held is
  'Internal: locks a held task, unless someone else has it locked.';
