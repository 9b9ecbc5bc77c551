create or replace function taskledger._append_seal(seal taskledger.seals) returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return false;
  end if;
  -- The seal could hold salts for what was pruned or erased after the sealer read it.
  if exists (
    select from taskledger.task_events
    where id > seal.issued and event in ('pruned', 'erased')
  ) then
    return false;
  end if;
  -- The seal must be durable. If a crash lost it, its checkpoint would look like tampering.
  if current_setting('synchronous_commit') = 'off' then
    perform set_config('synchronous_commit', 'on', true);
  end if;
  insert into taskledger.seals select (seal).* on conflict do nothing;
  return found;
end $$;

comment on function taskledger._append_seal is
  'Internal: adds a seal, unless another sealer, a prune or an erasure came first.';

create or replace trigger no_delete before delete or truncate on taskledger.seals
execute function taskledger._refuse('seals are append-only');
