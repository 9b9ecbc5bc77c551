create or replace function taskledger._after_removal() returns trigger
language plpgsql as $$
begin
  delete from taskledger.child_outcomes
  where task_id = any (array(select id from old_rows where has_children));

  insert into taskledger.child_outcomes
    (task_id, child_id, index, name, status, failure, call_hash, latest_id, origin_id, had_journal)
  select o.parent_id, o.id, o.parent_index, o.parent_step, 'cancelled', 'It was deleted',
    taskledger._call_hash(o.tool, o.arguments, o.parent_id), o.id,
    coalesce(o.origin_id, o.id),
    o.runs > 0 or o.origin_id is not null
  from old_rows o
  where o.root_id is not null and o.finished_at is null
    and (select true from taskledger.tasks p where p.id = o.parent_id)
  on conflict do nothing;

  insert into taskledger.follow_ups (task_id, name, finished, freed, failed_index)
  select parent_id, parent_step, 1, (waiting_for is distinct from 'turn')::integer, parent_index
  from old_rows where root_id is not null and finished_at is null
  union all
  select unnest(array_remove(array[root_id, case when has_children then id end], null)), null, 0, 0, null
  from old_rows where finished_at is null;
  return null;
end $$;

comment on function taskledger._after_removal is
  'Internal: keeps a family whole when one of its tasks is deleted.';

create or replace trigger then_after_removal after delete on taskledger.tasks
referencing old table as old_rows
execute function taskledger._after_removal();
