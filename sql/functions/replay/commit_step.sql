-- Returns false when the lease is lost or the step is stored already: the caller must roll back.
create or replace function taskledger._commit_step(
  id uuid, worker text, token integer, name text, value json, seq integer, lease_ms integer
) returns boolean
language plpgsql as $$
begin
  perform taskledger._act_as(worker),
    -- A worker that freezes before its commit must not keep the task's row locked for good.
    set_config('idle_in_transaction_session_timeout', lease_ms::text, true);
  perform from taskledger.tasks t
  where t.id = _commit_step.id
    and taskledger._holds(t.worker, t.lease_token, _commit_step.worker, token)
  for no key update;
  if found then
    insert into taskledger.task_steps (task_id, kind, name, state, value, seq, settled_at)
    values (id, 'step', name, 'done', value, seq, now())
    on conflict do nothing;
  end if;
  return found;
end $$;

comment on function taskledger._commit_step is
  'Internal: stores a step inside the author''s own transaction, under the fence.';
