-- With no reason the task is queued. Otherwise it waits for an outside worker, or for `ms`.
create or replace function taskledger._hand_back(
  id uuid, worker text, token integer, reason text, ms float8, message text
) returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    status_message = taskledger._unless_asking(t, coalesce(message, t.status_message)),
    queued_at = case when reason is null then now() end,
    wake_at = now() + taskledger._ms(ms),
    waiting_for = reason
  where t.id = _hand_back.id;
  return true;
end $$;

comment on function taskledger._hand_back is
  'Internal: frees a task from its worker, at no cost in attempts.';
