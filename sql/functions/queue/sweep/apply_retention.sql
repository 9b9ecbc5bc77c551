-- Reads apply the TTL themselves. `expired` is set only to take a task out of tasks_by_owner.
create or replace function taskledger._apply_retention(batch_size integer)
returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  removable_at timestamptz := now() - (select retention from taskledger.ledger);
  marked integer;
  removed integer;
begin
  perform taskledger._act_as('sweeper');
  update taskledger.tasks set expired = true
  where id = any (array(
    select id from taskledger.tasks
    where not expired and expires_at <= now()
    order by expires_at limit batch_size
    for no key update skip locked));
  get diagnostics marked = row_count;

  delete from taskledger.tasks
  where id = any (array(
    select id from taskledger.tasks t
    where expired and expires_at <= removable_at
      -- An undo needs the journal while it runs, and when it has failed and waits for an operator.
      and (has_undo is null or not exists (
        select from taskledger.tasks u where u.undo_of = t.id and taskledger._is_open_undo(u)))
      and not taskledger._is_open_undo(t)
    order by expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;

  delete from taskledger.rate_buckets where id = any (array(
    select id from taskledger.rate_buckets
    where next_at < now() - interval '1 minute' and release_at is null
    limit batch_size for update skip locked));
  delete from taskledger.selections where id = any (array(
    select id from taskledger.selections where expires_at < now()
    order by expires_at limit 10 for update skip locked));
  return greatest(marked, removed, taskledger._remove_expired_keys(batch_size));
end $$;

comment on function taskledger._apply_retention(integer) is
  'Internal: marks expired tasks, and removes old ones.';
