-- A level at a time is one index scan, however wide the level is.
create or replace function taskledger._descendants(task_id uuid) returns setof uuid
language sql stable rows 100 set jit = off set enable_seqscan = off as $$
  with recursive level (ids, resumed, depth) as (
    select array[t.id], case when t.origin_id is not null then array[t.id] end, 0
    from (select task_id as id, (select origin_id from taskledger.tasks where id = task_id)) as t
    union all
    select next.*, level.depth + 1 from level cross join lateral (
      select array_agg(c.id), array_agg(c.id) filter (where c.is_resumed)
      from taskledger._children_of(level.ids, level.resumed) c
    ) as next
    where level.ids is not null
  )
  select unnest(ids) from level where depth > 0
$$;

comment on function taskledger._descendants is
  'Internal: the ids of all the tasks below a task, at any depth, with those that a resume has kept.';
