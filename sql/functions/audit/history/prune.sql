-- Of the events up to `through`, all that are old enough are removed, and no others. `audit verify`
-- checks each "pruned" event against this rule, so a forged one cannot hide selective deletions.
create or replace function taskledger.prune(before timestamptz, batch_size integer default 10000)
returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  removed bigint[];
begin
  if before > clock_timestamp() then
    raise exception 'Cannot prune before %, which is in the future. Give a time in the past.', before
      using errcode = 'TL400';
  end if;
  perform pg_advisory_xact_lock(taskledger._history_lock());
  removed := array(
    select e.id from taskledger.task_events e
    where e.at < before
      and e.event not in ('pruned', 'erased')
      and not exists (
        select from taskledger.tasks t where t.id = e.task_id and t.finished_at is null)
    order by e.id
    limit batch_size);
  if cardinality(removed) = 0 then
    return 0;
  end if;

  perform set_config('taskledger.pruning', 'on', true);
  delete from taskledger.task_events where id = any (removed);
  perform set_config('taskledger.pruning', '', true);
  perform taskledger._destroy_salts(removed || array(select -id from unnest(removed) as id));
  insert into taskledger.ledger as l (pruned_through) values (removed[cardinality(removed)])
  on conflict (id) do update set pruned_through = greatest(l.pruned_through, excluded.pruned_through);

  insert into taskledger.task_events (event, actor, message, detail)
  values ('pruned', taskledger._actor(), format('%s events from before %s', cardinality(removed), before),
    json_build_object(
      'before', before, 'removed', cardinality(removed), 'through', removed[cardinality(removed)]));
  return cardinality(removed);
end $$;

comment on function taskledger.prune is
  'Removes one batch of events from before a time in the past, except those of unfinished tasks, and records that. Returns how many.';

revoke execute on function taskledger.prune from public;
