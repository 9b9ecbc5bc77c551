-- A level at a time is one index scan, however wide the level is.
create or replace function taskledger._descendants(task_id uuid) returns setof uuid
language sql stable rows 100 set jit = off set enable_seqscan = off as $$
  with recursive level (ids) as (
    select array(select t.id from taskledger.tasks t where t.parent_id = task_id)
    union all
    select array(select t.id from taskledger.tasks t where t.parent_id = any (level.ids))
    from level where level.ids <> '{}'
  )
  select unnest(ids) from level
$$;

comment on function taskledger._descendants is
  'Internal: the ids of all the tasks below a task, at any depth.';
